//! Takes push notifications from forges. One that is verified makes the upstream look for a commit, and no more: nothing
//! in it is believed.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::{constant_time, hmac};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use pinnace_bundle::Remote;
use pinnace_crds::{Digest, GitRepo, Kind, Secret};
use pinnace_store::{Instruction, Page, Result, Store, Verb};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::logins;

const MAX_BYTES: usize = 5 << 20;
/// Nobody is known until the whole body is there, so only this many are read at once.
const AT_ONCE: usize = 8;
/// Forges give up after about as long.
const DEADLINE: Duration = Duration::from_secs(10);
/// Where Fleet has the Secret for the GitRepos that name none.
pub(crate) const SHARED_SECRET: (&str, &str) = ("cattle-fleet-system", "gitjob-webhook");

type Answer = (StatusCode, String);

pub fn webhooks(store: Store) -> Router {
    Router::new().route("/webhook", post(receive)).with_state((store, Arc::new(Semaphore::new(AT_ONCE))))
}

/// Of a large body, only this much is kept.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    repository: Addresses,
    project: Addresses,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Addresses {
    clone_url: Option<String>,
    ssh_url: Option<String>,
    html_url: Option<String>,
    git_http_url: Option<String>,
    git_ssh_url: Option<String>,
}

/// What is the same in a repository's addresses for HTTPS and for SSH.
fn identity(url: &str) -> Option<String> {
    let remote = Remote::parse(url.trim())?;
    let path = remote.path.trim_matches([':', '/']);
    Some(format!("{}/{}", remote.host, path.strip_suffix(".git").unwrap_or(path)).to_lowercase())
}

/// GitHub can also send the JSON as a form's field.
fn repositories(body: &[u8]) -> Option<Vec<String>> {
    let event: Event = match body.strip_prefix(b"payload=") {
        Some(field) => {
            let spaced: Vec<_> = field.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
            serde_json::from_slice(&Vec::from_iter(percent_encoding::percent_decode(&spaced)))
        }
        None => serde_json::from_slice(body),
    }
    .ok()?;
    let urls = [event.repository, event.project]
        .map(|it| [it.clone_url, it.ssh_url, it.html_url, it.git_http_url, it.git_ssh_url]);
    Some(urls.iter().flatten().flatten().filter_map(|url| identity(url)).collect())
}

/// Gitea sends GitHub's header too, so either key will do for it.
fn is_verified(headers: &HeaderMap, body: &[u8], secret: &Secret) -> bool {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let key = |name: &str| Some(logins::text(secret, name)).filter(|key| !key.is_empty());
    let signed =
        [("x-hub-signature-256", "github"), ("x-gitea-signature", "gitea"), ("x-gogs-signature", "gogs")];
    let is_signed = signed.iter().filter_map(|(name, key_name)| header(name).zip(key(key_name))).any(
        |(signature, key)| {
            let signature = hex::decode(signature.trim_start_matches("sha256=")).unwrap_or_default();
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), body, &signature).is_ok()
        },
    );
    // Digests, so that the time tells nothing of the token's length.
    let [given, known] = [header("x-gitlab-token").map(String::from), key("gitlab")]
        .map(|it| it.map(|it| Digest::of(it).to_string()));
    is_signed
        || given.zip(known).is_some_and(|(given, known)| {
            constant_time::verify_slices_are_equal(given.as_bytes(), known.as_bytes()).is_ok()
        })
}

async fn receive(
    State((store, places)): State<(Store, Arc<Semaphore>)>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let length = headers.get("content-length").and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body must arrive whole, and be at most {} MiB\n", MAX_BYTES >> 20),
        )
    };
    if length.is_some_and(|length| length > MAX_BYTES as u64) {
        return too_large();
    }
    let read = async { (places.acquire().await, axum::body::to_bytes(body, MAX_BYTES).await) };
    match timeout(DEADLINE, read).await {
        Ok((_place, Ok(body))) => notify(&store, &headers, body).await.unwrap_or_else(|error| {
            tracing::error!("cannot take a webhook: {error}");
            (StatusCode::SERVICE_UNAVAILABLE, "the upstream's database is away\n".into())
        }),
        Ok((_, Err(_))) => too_large(),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n".into()),
    }
}

async fn notify(store: &Store, headers: &HeaderMap, body: Bytes) -> Result<Answer> {
    let Some(named) = repositories(&body).filter(|named| !named.is_empty()) else {
        return Ok((
            StatusCode::BAD_REQUEST,
            "this is no event of a repository on GitHub, GitLab or Gitea\n".into(),
        ));
    };
    let (mut view, mut calls) = (store.view().await?, Vec::new());
    for record in view.list(Kind::GitRepo, Page { namespace: None, after: ("", ""), limit: i64::MAX }).await?
    {
        // One that cannot be decoded verifies nothing, and its follower says so.
        let Ok(GitRepo { spec, .. }) = record.decode() else { continue };
        if identity(&spec.repo).is_none_or(|own| !named.contains(&own)) {
            continue;
        }
        let (namespace, name) = if spec.webhook_secret.is_empty() {
            SHARED_SECRET
        } else {
            (&*record.namespace, &*spec.webhook_secret)
        };
        let secret = view.get(Kind::Secret, namespace, name).await?.and_then(|secret| secret.decode().ok());
        if secret.is_some_and(|secret| is_verified(headers, &body, &secret)) {
            calls.push(Instruction { namespace: record.namespace, name: record.name, verb: Verb::Poll });
        }
    }
    drop(view);
    if calls.is_empty() {
        // One answer for both, so that a stranger cannot find out which repositories are followed.
        let why = "no GitRepo has both this repository and a webhookSecret that verifies the request\n";
        return Ok((StatusCode::UNAUTHORIZED, why.into()));
    }
    let mut transaction = store.begin().await?;
    for call in &calls {
        transaction.instruct(call).await?;
    }
    transaction.commit().await?;
    Ok((StatusCode::ACCEPTED, format!("looking for a new commit of {} GitRepo(s)\n", calls.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_the_same_over_https_and_ssh() {
        for url in [
            "https://u:p@H.test:8443/Team/app.git/",
            "git@h.test:team/app.git",
            "ssh://git@h.test:2222/team/app",
        ] {
            assert_eq!(identity(url).unwrap(), "h.test/team/app");
        }
        assert_eq!(
            repositories(b"payload=%7B%22repository%22:+%7B%22ssh_url%22:%22git@h.test:a%22%7D%7D").unwrap(),
            ["h.test/a"]
        );
    }
}
