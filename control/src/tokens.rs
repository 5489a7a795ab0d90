//! Gives each ClusterRegistrationToken its Secret, and deletes both on expiry.
//!
//! Enrolment checks the token's object and expiry itself, so nothing unsafe depends on this being prompt.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{ClusterRegistrationToken, Condition, Kind, Secret, TokenStatus, labels};
use pinnace_protocol::{Bootstrap, Credential};
use pinnace_store::{Error, Interest, Result, Store, Transaction, Writes, now, show_time};

use crate::Settings;

const VALUES: &str = "values";
/// For a token without a `ttl`.
const DEFAULT_TTL_SECONDS: i64 = 24 * 3600;
/// For one that is already in use with no end. Boxes that carry it may be on their way to their sites.
const NOTICE_SECONDS: i64 = 30 * 24 * 3600;

pub(crate) async fn run(store: &Store, settings: &Settings) -> Result<Infallible> {
    let kinds = vec![Kind::ClusterRegistrationToken, Kind::Secret];
    let interest = Interest { kinds, objects: Writes::Orders, ..Interest::default() };
    let mut feed = store.feed(0, interest.clone());
    let mut expiries: BTreeMap<(String, String), i64> = BTreeMap::new();
    let mut trust = settings.trust.clone();
    trust.mark_unchanged();
    loop {
        let changes = feed.read().await?;
        let changed = changes
            .deleted_objects
            .iter()
            .chain(&changes.objects)
            .map(|record| (record.namespace.clone(), record.name.clone()));
        let expired = expiries.iter().filter(|(_, expiry)| **expiry <= now()).map(|(id, _)| id.clone());
        for id in changed.chain(expired).collect::<BTreeSet<_>>() {
            let mut transaction = store.begin().await?;
            let expiry = match reconcile(&mut transaction, settings, &id.0, &id.1).await {
                Ok(expiry) => transaction.commit().await.map(|()| expiry)?,
                Err(error @ Error::Unreadable(_)) => {
                    tracing::error!(namespace = id.0, name = id.1, "skipping a token or its Secret: {error}");
                    None
                }
                Err(error) => return Err(error),
            };
            match expiry {
                Some(expiry) => expiries.insert(id, expiry),
                None => expiries.remove(&id),
            };
        }
        // At most an hour, in case the clock is set meanwhile.
        let until_next = expiries.values().min().map_or(3600, |expiry| (expiry - now()).clamp(0, 3600));
        tokio::select! {
            () = feed.wait() => {}
            () = tokio::time::sleep(Duration::from_secs(until_next.unsigned_abs())) => {}
            // Every Secret names the CAs.
            Ok(()) = trust.changed() => feed = store.feed(0, interest.clone()),
        }
    }
}

/// Returns when the token of this name expires, if there is one that will.
async fn reconcile(
    transaction: &mut Transaction,
    settings: &Settings,
    namespace: &str,
    name: &str,
) -> Result<Option<i64>> {
    let mut token = None;
    if let Some(record) = transaction.get(Kind::ClusterRegistrationToken, namespace, name).await? {
        let object: ClusterRegistrationToken = record.decode()?;
        match object.expiry().map(|time| time.as_second()).filter(|expiry| *expiry <= now()) {
            Some(expiry) => {
                tracing::info!(namespace, token = name, "a registration token has expired");
                transaction.expire_token(&object, expiry).await?;
                transaction.delete(&record).await?;
            }
            None => token = Some(object),
        }
    }
    let mut secret = None;
    if let Some(record) = transaction.get(Kind::Secret, namespace, name).await? {
        let object: Secret = record.decode()?;
        match object.metadata.annotations.get(labels::TOKEN_UID) {
            Some(owner) if token.as_ref().is_none_or(|token| token.metadata.uid != *owner) => {
                transaction.delete(&record).await?;
            }
            _ => secret = Some(object),
        }
    }
    let Some(token) = token else { return Ok(None) };

    if token.status.uses > Some(0) {
        transaction.keep_fixed_labels(namespace, &token.spec.cluster_labels).await?;
    }

    let expiry = expiry(&token, now());
    let mut status = TokenStatus {
        expires: expiry.map(show_time).unwrap_or_default(),
        uses: token.status.uses.or(Some(0)),
        ..TokenStatus::default()
    };
    let mut ready =
        if secret.as_ref().is_some_and(|secret| !secret.metadata.annotations.contains_key(labels::TOKEN_UID))
        {
            Condition::new(
                "Ready",
                false,
                "SecretExists",
                format!("another Secret is named {name}; delete it, or give the token another name"),
            )
        } else {
            write_secret(transaction, settings, &token, secret.unwrap_or_default()).await?;
            status.secret_name = name.into();
            Condition::new("Ready", true, "", String::new())
        };
    ready.stamp(&token.status.conditions, &show_time(now()));
    status.conditions.push(ready);
    transaction
        .put_status(Kind::ClusterRegistrationToken, namespace, name, &token.metadata.uid, &status)
        .await?;
    Ok(expiry)
}

/// A token without a `ttl` gets its end when it is first seen so, and keeps that.
fn expiry(token: &ClusterRegistrationToken, now: i64) -> Option<i64> {
    let known = token.expiry().map(|time| time.as_second());
    if known.is_some() || !token.spec.ttl.is_empty() {
        return known;
    }

    let is_in_use = !token.status.secret_name.is_empty();
    Some(now + if is_in_use { NOTICE_SECONDS } else { DEFAULT_TTL_SECONDS })
}

/// The token in the Secret is kept if it is still the valid one, also when the URL or the CA changes.
async fn write_secret(
    transaction: &mut Transaction,
    settings: &Settings,
    token: &ClusterRegistrationToken,
    old: Secret,
) -> Result<()> {
    let (namespace, name, uid) = (&token.metadata.namespace, &token.metadata.name, &token.metadata.uid);
    let value = match stored_token(&old) {
        Some(value) if transaction.token(value.digest()).await?.is_some_and(|row| row.uid == *uid) => value,
        _ => {
            let value = Credential::generate();
            transaction.issue_token(namespace, name, uid, value.digest()).await?;
            value
        }
    };
    let bootstrap = Bootstrap {
        url: settings.url.clone(),
        ca: settings.trust.borrow().ca.clone(),
        tls_mode: settings.tls_mode,
        token: value,
        cluster_namespace: namespace.clone(),
    };
    let values = pinnace_yaml::write(&serde_json::to_value(bootstrap).unwrap_or_default());

    let mut secret = old.clone();
    (secret.metadata.namespace, secret.metadata.name) = (namespace.clone(), name.clone());
    secret.metadata.annotations.insert(labels::TOKEN_UID.into(), uid.clone());
    secret.r#type = "fleet.cattle.io/cluster-registration-values".into();
    secret.data.insert(VALUES.into(), BASE64_STANDARD.encode(values));
    if secret != old {
        transaction.put_resource(&secret).await?;
    }
    Ok(())
}

fn stored_token(secret: &Secret) -> Option<Credential> {
    let (values, _) = pinnace_yaml::read_one(&BASE64_STANDARD.decode(secret.data.get(VALUES)?).ok()?).ok()?;
    values["token"].as_str().map(Credential::new)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_ttl_of_zero_lasts_for_ever_and_a_token_in_use_gets_notice() {
        let now = 1_000_000_000;

        for (ttl, status, expected) in [
            ("", json!({}), Some(now + DEFAULT_TTL_SECONDS)),
            ("", json!({"secretName": "t", "uses": 7}), Some(now + NOTICE_SECONDS)),
            ("", json!({"secretName": "t", "expires": show_time(now + 5)}), Some(now + 5)),
            ("0s", json!({"secretName": "t", "expires": show_time(now + 5)}), None),
            ("1h", json!({"secretName": "t", "expires": show_time(now + 5)}), Some(3660)),
        ] {
            let metadata = json!({"creationTimestamp": show_time(60)});
            let token = from_value(json!({"metadata": metadata, "spec": {"ttl": ttl}, "status": status}));
            assert_eq!(expiry(&token.unwrap(), now), expected, "{ttl:?} {status}");
        }
    }
}
