//! The credentials for the admin listener, and the record of those that were revoked.

use std::collections::BTreeSet;

use pinnace_crds::Digest;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use crate::batch::Batch;
use crate::{Result, Transaction, View, from_json, now, parse, to_json};

/// The name of the key that has the token in `admin.kubeconfig`. It stays there once it is revoked, so no start makes another.
pub const FIRST_TOKEN_KEY: &str = "admin.token";

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT name, token, role, namespaces, issuer, issued_at, expires_at FROM credentials ",
            $rest
        ))
    };
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Admin,
    Viewer,
}

impl Role {
    pub fn name(self) -> &'static str {
        if self == Self::Admin { "admin" } else { "viewer" }
    }
}

#[derive(Clone, Debug)]
pub struct NamedCredential {
    pub name: String,
    pub token: Digest,
    pub role: Role,
    /// Empty for all.
    pub namespaces: BTreeSet<String>,
    pub issuer: String,
    pub issued_at: i64,
    pub expires_at: i64,
}

impl NamedCredential {
    /// Whether it can issue credentials now.
    pub(crate) fn is_live_owner(&self) -> bool {
        self.role == Role::Admin && self.namespaces.is_empty() && self.expires_at > now()
    }

    fn from_row(row: AnyRow) -> Result<Self> {
        Ok(Self {
            name: row.try_get(0)?,
            token: parse(row.try_get(1)?)?,
            role: if row.try_get::<&str, _>(2)? == Role::Admin.name() { Role::Admin } else { Role::Viewer },
            namespaces: from_json(row.try_get(3)?, "credential")?,
            issuer: row.try_get(4)?,
            issued_at: row.try_get(5)?,
            expires_at: row.try_get(6)?,
        })
    }
}

pub(crate) async fn read_all(connection: &mut AnyConnection) -> Result<Vec<NamedCredential>> {
    select!("ORDER BY name").fetch_all(connection).await?.into_iter().map(NamedCredential::from_row).collect()
}

impl View {
    pub async fn is_revoked(&mut self, token: Digest) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM revocations WHERE token = $1").bind(token.to_string());
        Ok(query.fetch_optional(self.connection()).await?.is_some())
    }

    /// The digest of the token in `admin.kubeconfig`, unless that is revoked.
    pub async fn first_token(&mut self) -> Result<Option<Digest>> {
        let Some(token) = self.key(FIRST_TOKEN_KEY).await?.map(Digest::of) else { return Ok(None) };
        Ok((!self.is_revoked(token).await?).then_some(token))
    }

    /// Whether anyone is an admin of all namespaces, and so can issue credentials.
    pub async fn has_owner(&mut self) -> Result<bool> {
        Ok(self.first_token().await?.is_some()
            || self.credentials().await?.iter().any(NamedCredential::is_live_owner))
    }

    pub async fn credentials(&mut self) -> Result<Vec<NamedCredential>> {
        self.read(select!("ORDER BY name"), NamedCredential::from_row).await
    }

    pub async fn credential_named(&mut self, name: &str) -> Result<Option<NamedCredential>> {
        Ok(self.read(select!("WHERE name = $1").bind(name), NamedCredential::from_row).await?.pop())
    }

    pub async fn credential_with(&mut self, token: Digest) -> Result<Option<NamedCredential>> {
        Ok(self
            .read(select!("WHERE token = $1").bind(token.to_string()), NamedCredential::from_row)
            .await?
            .pop())
    }
}

impl Transaction {
    /// It takes the place of one with its name.
    pub async fn put_credential(&mut self, credential: &NamedCredential) -> Result<()> {
        let NamedCredential { name, token, role, namespaces, issuer, issued_at, expires_at } = credential;
        self.delete_credential(name).await?;
        let query = sqlx::query("INSERT INTO credentials VALUES ($1, $2, $3, $4, $5, $6, $7)");
        let query = query.bind(name).bind(token.to_string()).bind(role.name()).bind(to_json(namespaces)?);
        self.write(query.bind(issuer).bind(*issued_at).bind(*expires_at)).await
    }

    pub async fn delete_credential(&mut self, name: &str) -> Result<()> {
        let query = sqlx::query_scalar("DELETE FROM credentials WHERE name = $1 RETURNING token").bind(name);
        let tokens = query.fetch_all(self.connection()).await?;
        self.wrote |= !tokens.is_empty();
        self.note_revoked(&tokens).await
    }

    /// Records the digests of admin credentials or registration tokens that have ended for good.
    pub async fn note_revoked(&mut self, digests: &[String]) -> Result<()> {
        if !digests.is_empty() {
            self.make_room();
        }
        let batch = Batch {
            columns: "token",
            sql: "INSERT INTO revocations SELECT token FROM batch WHERE true ON CONFLICT DO NOTHING",
        };
        self.write_batch(batch, &[], digests, |digest| [digest]).await
    }
}
