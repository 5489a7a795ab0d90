//! Named credentials for the admin listener.

use std::collections::BTreeSet;

use pinnace_crds::Digest;
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::{Result, Transaction, View, from_json, parse, to_json};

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

impl View {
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
        self.write(sqlx::query("DELETE FROM credentials WHERE name = $1").bind(name)).await
    }
}
