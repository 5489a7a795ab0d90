//! What `pinnace access` calls.

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_authority::Authority;
use pinnace_crds::{Kind, names};
use pinnace_protocol::Credential;
use pinnace_store::{NamedCredential, Role, Transaction, now, show_time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::{Owner, ROOT};
use crate::error::{ApiError, Result};
use crate::{Service, body};

const KIND: &str = "Credential";
const LONGEST_LIFE: i64 = 3660 * 86_400;
const MAX_NAMESPACES: usize = 100;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CredentialRequest {
    pub name: String,
    pub role: Role,
    /// Empty for all.
    pub namespaces: BTreeSet<String>,
    pub ttl_seconds: i64,
    /// It may take the place of a live one with its name.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CredentialLine {
    pub name: String,
    pub role: Role,
    pub namespaces: BTreeSet<String>,
    pub issuer: String,
    pub issued: String,
    pub expires: String,
    pub expired: bool,
}

impl From<NamedCredential> for CredentialLine {
    fn from(
        NamedCredential { name, role, namespaces, issuer, issued_at, expires_at, .. }: NamedCredential,
    ) -> Self {
        Self {
            name,
            role,
            namespaces,
            issuer,
            issued: show_time(issued_at),
            expires: show_time(expires_at),
            expired: expires_at <= now(),
        }
    }
}

impl CredentialLine {
    pub fn scope(&self) -> String {
        match self.namespaces.is_empty() {
            true => "all namespaces".into(),
            false => Vec::from_iter(self.namespaces.iter().map(String::as_str)).join(", "),
        }
    }
}

impl CredentialRequest {
    fn flaw(&self) -> Option<String> {
        let is_fit = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.@".contains(c);
        let is_name = self.name.len() <= 63
            && self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && self.name.chars().all(is_fit);
        let flaws = [
            (!is_name).then(|| {
                "a credential's name is 1 to 63 lowercase letters, digits, and -_.@ after the first".into()
            }),
            (self.name == ROOT).then(|| format!("the name {ROOT} is that of admin.kubeconfig")),
            (!(1..=LONGEST_LIFE).contains(&self.ttl_seconds))
                .then(|| "a credential lasts from a second to ten years".into()),
            (self.namespaces.len() > MAX_NAMESPACES)
                .then(|| format!("a credential is for at most {MAX_NAMESPACES} namespaces, or for all")),
            self.namespaces
                .iter()
                .find(|name| !names::is_dns_label(name))
                .map(|name| format!("{name:?} is no namespace's name")),
        ];
        flaws.into_iter().flatten().next()
    }
}

pub(crate) async fn list(State(service): State<Service>, _: Owner) -> Result<Json<Value>> {
    let mut view = service.store.view().await?;
    let credentials = Vec::from_iter(view.credentials().await?.into_iter().map(CredentialLine::from));
    Ok(Json(
        json!({"credentials": credentials, "firstTokenRevoked": view.is_revoked(service.keys.root).await?}),
    ))
}

/// Comes after a change in its transaction, and so undoes one that would lock everyone out.
async fn refuse_lockout(transaction: &mut Transaction, name: &str) -> Result<()> {
    if transaction.has_owner().await? {
        return Ok(());
    }
    Err(ApiError::refused(format!(
        "{name} is the last admin of all namespaces; first issue another, with `pinnace access create NAME --role admin -A`"
    )))
}

pub(crate) async fn issue(
    State(service): State<Service>,
    Owner(actor): Owner,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let request: CredentialRequest = body::request("a request for a credential", &headers, body).await?;
    request.flaw().map_or(Ok(()), |why| Err(ApiError::bad_request(why)))?;
    let CredentialRequest { name, role, namespaces, ttl_seconds, replace } = request;
    let mut transaction = service.store.begin().await?;
    let is_taken = transaction.credential_named(&name).await?.is_some_and(|old| old.expires_at > now());
    if is_taken && !replace {
        return Err(ApiError::refused(format!(
            "there is a credential {name} already; --replace revokes that, and issues a new one"
        )));
    }
    let mut warnings = Vec::new();
    for namespace in &namespaces {
        let is_new = transaction.get(Kind::Namespace, "", namespace).await?.is_none();
        warnings.extend(is_new.then(|| format!("there is no namespace {namespace} yet")));
    }
    let (token, issuer) = (Credential::generate(), actor.name.clone());
    let credential = NamedCredential {
        name,
        token: token.digest(),
        role,
        namespaces,
        issuer,
        issued_at: now(),
        expires_at: now() + ttl_seconds,
    };
    transaction.put_credential(&credential).await?;
    refuse_lockout(&mut transaction, &credential.name).await?;
    let (line, ca) = (CredentialLine::from(credential), Authority::read(&mut transaction).await?.roots());
    let detail = format!("{} of {}, until {}", role.name(), line.scope(), line.expires);
    transaction.audit(actor.did(if is_taken { "replace" } else { "create" }, KIND, ("", &line.name), detail));
    transaction.commit().await?;
    Ok(Json(json!({"credential": line, "token": token, "ca": ca, "warnings": warnings})))
}

pub(crate) async fn revoke(
    State(service): State<Service>,
    Owner(actor): Owner,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let mut transaction = service.store.begin().await?;
    let credential = if name == ROOT {
        transaction.note_revoked(&[service.keys.root.to_string()]).await?;
        json!({"name": ROOT, "role": Role::Admin, "namespaces": []})
    } else {
        let credential = transaction.credential_named(&name).await?;
        let credential =
            credential.ok_or_else(|| ApiError::missing(format!("there is no credential {name:?}")))?;
        transaction.delete_credential(&name).await?;
        json!(CredentialLine::from(credential))
    };
    refuse_lockout(&mut transaction, &name).await?;

    transaction.audit(actor.did("revoke", KIND, ("", &name), ""));
    transaction.commit().await?;
    Ok(Json(json!({"credential": credential})))
}
