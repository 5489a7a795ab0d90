//! Turns a bearer token into a caller.
//!
//! A browser keeps only a *ticket*: a signed note that views what its credential may, for some hours. Its signature
//! covers that credential's digest, so it needs no row, and ends when the credential does.

use aws_lc_rs::hmac;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL};
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use pinnace_crds::Digest;
use pinnace_listener::Peer;
use pinnace_metrics::upstream::LOGIN_FAILURES;
use pinnace_store::{Actor, NamedCredential, Role, Store, now, show_time};
use serde_json::{Value, json};

use crate::access::{Caller, ROOT};
use crate::error::{ApiError, Result};
use crate::route::header_text;
use crate::{Keys, Service};

const TICKET_SECONDS: i64 = 12 * 3600;
const UNKNOWN: &str = "this credential is unknown, or was revoked; ask an admin for one from `pinnace access create`, or use admin.kubeconfig from the upstream's data folder unless that is the revoked one. If no admin is left, run `pinnace access recover` where the database is";

/// The digest alone would not do, since the database has that in clear text.
fn key(keys: &Keys, token: Digest) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, format!("{} {token}", keys.tickets.reveal()).as_bytes())
}

fn caller(name: &str, token: Digest) -> Caller {
    Caller {
        actor: Actor { name: name.into(), source: String::new() },
        role: Role::Admin,
        namespaces: Default::default(),
        token,
        expires_at: None,
    }
}

impl From<NamedCredential> for Caller {
    fn from(NamedCredential { name, token, role, namespaces, expires_at, .. }: NamedCredential) -> Self {
        Self { role, namespaces, expires_at: Some(expires_at), ..caller(&name, token) }
    }
}

async fn first_admin(store: &Store, root: Digest) -> Result<Option<Caller>> {
    let is_revoked = store.view().await?.is_revoked(root).await?;
    Ok((!is_revoked).then(|| caller(ROOT, root)))
}

async fn identify(Service { store, keys, .. }: &Service, bearer: &str) -> Result<Option<Caller>> {
    let ["ticket", signature, expiry, name] = bearer.splitn(4, '.').collect::<Vec<_>>()[..] else {
        // Comparing digests tells a caller who times it nothing about the token.
        return Ok(match Digest::of(bearer) {
            token if token == keys.root => first_admin(store, token).await?,
            _ if bearer.is_empty() => None,
            token => store.view().await?.credential_with(token).await?.map(Caller::from),
        });
    };
    let holder = match name {
        ROOT => first_admin(store, keys.root).await?,
        _ => store.view().await?.credential_named(name).await?.map(Caller::from),
    };
    let signature = hex::decode(signature).unwrap_or_default();
    let holder =
        holder.filter(|holder| hmac::verify(&key(keys, holder.token), expiry.as_bytes(), &signature).is_ok());
    Ok(holder.zip(expiry.parse::<i64>().ok()).map(|(holder, expiry)| Caller {
        role: Role::Viewer,
        expires_at: Some(holder.expires_at.map_or(expiry, |own| own.min(expiry))),
        ..holder
    }))
}

impl Caller {
    fn check_expiry(&self) -> Result<()> {
        match self.expires_at.filter(|at| *at <= now()) {
            Some(at) => Err(ApiError::unauthorized(format!(
                "this login of {} expired at {}; get a new one with `pinnace access create --replace`, or for the page `pinnace page`",
                self.actor.name,
                show_time(at)
            ))),
            None => Ok(()),
        }
    }

    /// For a request that lasts.
    pub(crate) async fn check_again(&self, store: &Store) -> Result<()> {
        let is_known = match self.actor.name.as_str() {
            ROOT => first_admin(store, self.token).await?.is_some(),
            _ => store.view().await?.credential_with(self.token).await?.is_some(),
        };
        is_known.then_some(()).ok_or_else(|| ApiError::unauthorized(UNKNOWN)).and(self.check_expiry())
    }
}

pub(crate) async fn authenticate(
    State(service): State<Service>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let bearer =
        header_text(request.headers(), AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default().to_owned();
    let caller = identify(&service, &bearer).await?.ok_or_else(|| ApiError::unauthorized(UNKNOWN));
    let caller = caller.and_then(|caller| caller.check_expiry().map(|()| caller));
    let mut caller = caller.inspect_err(|_| LOGIN_FAILURES.add([], usize::from(!bearer.is_empty())))?;
    if let Some(peer) = request.extensions().get::<Peer>() {
        peer.prove();
        caller.actor.source = peer.address.to_string();
    }
    // Whatever a handler might forget to ask for.
    if request.method() != Method::GET {
        caller.need_admin()?;
    }
    request.extensions_mut().insert(caller);
    let mut response = next.run(request).await;
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

pub(crate) async fn whoami(caller: Caller) -> Json<Value> {
    let expires = caller.expires_at.map(show_time);
    Json(
        json!({"name": caller.actor.name, "role": caller.role, "namespaces": caller.namespaces, "expires": expires}),
    )
}

/// One that is made from a ticket lasts no longer than that.
pub(crate) async fn ticket(State(service): State<Service>, caller: Caller) -> Json<Value> {
    let expiry = caller.expires_at.unwrap_or(i64::MAX).min(now() + TICKET_SECONDS);
    let signature = hex::encode(hmac::sign(&key(&service.keys, caller.token), expiry.to_string().as_bytes()));
    Json(
        json!({"ticket": format!("ticket.{signature}.{expiry}.{}", caller.actor.name), "expires": show_time(expiry)}),
    )
}
