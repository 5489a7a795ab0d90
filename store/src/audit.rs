//! The audit log. An entry shares the transaction of its change, so there is never one without the other.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use crate::batch::Batch;
use crate::encryption::columns::AUDIT_DETAIL;
use crate::{Result, Revision, Transaction, View, now};

const MAX_DETAIL_BYTES: usize = 1024;
/// Stands for the text of an entry or an event that does not decrypt.
pub(crate) const DAMAGED: &str = "(the stored text cannot be read, since it is damaged)";

#[derive(Clone, Debug, Default)]
pub struct Actor {
    /// A credential's name. Anything else has a colon, as in `gitrepo:shop`.
    pub name: String,
    /// The address that it called from.
    pub source: String,
}

#[derive(Clone, Debug)]
pub struct Deed {
    pub actor: Actor,
    /// A verb, such as `update`.
    pub action: String,
    pub kind: String,
    /// Empty for what is in none.
    pub namespace: String,
    pub name: String,
    /// Viewers see it among the events, so it has no values.
    pub detail: String,
}

#[derive(Clone, Debug)]
pub struct Audited {
    /// The revision, and the place among that transaction's entries.
    pub id: (Revision, i64),
    pub at: i64,
    pub deed: Deed,
}

/// What is empty does not narrow it.
#[derive(Default)]
pub struct Inquiry<'a> {
    pub namespaces: Vec<&'a str>,
    pub kind: &'a str,
    pub name: &'a str,
    pub actor: &'a str,
    pub since: i64,
    /// Where the last page of the audit log ended.
    pub before: Option<(Revision, i64)>,
    pub limit: i64,
}

impl Actor {
    pub fn did(
        &self,
        action: &str,
        kind: &str,
        (namespace, name): (&str, &str),
        detail: impl ToString,
    ) -> Deed {
        let mut detail = detail.to_string().replace('\0', " ");
        if detail.len() > MAX_DETAIL_BYTES {
            detail.replace_range(detail.floor_char_boundary(MAX_DETAIL_BYTES).., "...");
        }
        Deed {
            actor: self.clone(),
            action: action.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            detail,
        }
    }
}

impl View {
    /// `select` and `order` are the query's two ends. It has only the tests that narrow it, so that an index can serve.
    pub(crate) async fn inquire<T>(
        &mut self,
        (select, order): (&'static str, &'static str),
        inquiry: &Inquiry<'_>,
        decode: impl FnMut(AnyRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Inquiry { namespaces, kind, name, actor, since, before, limit } = inquiry;
        let (mut sql, mut texts) = (format!("{select} WHERE true"), Vec::new());
        let tests = [("kind", kind), ("name", name), ("actor", actor)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        let tests = tests
            .map(|(column, text)| (column, std::slice::from_ref(text)))
            .chain([("namespace", namespaces.as_slice())]);
        for (column, allowed) in tests.filter(|(_, allowed)| !allowed.is_empty()) {
            let places = Vec::from_iter((1..=allowed.len()).map(|place| format!("${}", texts.len() + place)));
            sql += &format!(" AND {column} IN ({})", places.join(", "));
            texts.extend(allowed.iter().map(|text| text.to_string()));
        }
        let mut numbers = Vec::new();
        let mut number = |value: i64| {
            numbers.push(value);
            format!("${}", texts.len() + numbers.len())
        };
        if *since != 0 {
            sql += &format!(" AND happened >= {}", number(*since));
        }
        if let Some((revision, place)) = before {
            sql += &format!(" AND (revision, place) < ({}, {})", number(*revision), number(*place));
        }
        sql += &format!(" ORDER BY {order} LIMIT {}", number(*limit));
        let query = texts.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, text| query.bind(text));
        self.read(numbers.into_iter().fold(query, |query, number| query.bind(number)), decode).await
    }

    /// The newest first.
    pub async fn audit_log(&mut self, inquiry: &Inquiry<'_>) -> Result<Vec<Audited>> {
        let select = "SELECT revision, place, happened, actor, source, action, kind, namespace, name, detail FROM audit";
        let cipher = self.cipher.clone();
        self.inquire((select, "revision DESC, place DESC"), inquiry, |row| {
            let detail = cipher.decrypt(&AUDIT_DETAIL, &[row.try_get(8)?], row.try_get(9)?);
            let deed = Deed {
                actor: Actor { name: row.try_get(3)?, source: row.try_get(4)? },
                action: row.try_get(5)?,
                kind: row.try_get(6)?,
                namespace: row.try_get(7)?,
                name: row.try_get(8)?,
                detail: detail.unwrap_or_else(|_| DAMAGED.into()),
            };
            Ok(Audited { id: (row.try_get(0)?, row.try_get(1)?), at: row.try_get(2)?, deed })
        })
        .await
    }
}

impl Transaction {
    pub fn audit(&mut self, deed: Deed) {
        self.deeds.push(deed);
    }

    pub(crate) async fn write_deeds(&mut self) -> Result<()> {
        let batch = Batch {
            columns: "#place actor source action kind namespace name detail",
            sql: "INSERT INTO audit SELECT $2, place, $3, actor, source, action, kind, namespace, name, detail FROM batch",
        };
        let deeds = Vec::from_iter(std::mem::take(&mut self.deeds).into_iter().enumerate());
        let cipher = self.cipher.clone();
        self.write_batch(batch, &[self.revision, now()], &deeds, |(place, deed)| {
            let Deed { actor, action, kind, namespace, name, detail } = deed;
            (
                place,
                &actor.name,
                &actor.source,
                action,
                kind,
                namespace,
                name,
                cipher.encrypt(&AUDIT_DETAIL, &[name], detail),
            )
        })
        .await
    }

    pub async fn expire_audit_log(&mut self, before: i64) -> Result<()> {
        self.write(sqlx::query("DELETE FROM audit WHERE happened < $1").bind(before)).await
    }
}
