//! What any replica asks of the leader. It is done once, since the row goes in the transaction that does it.

use pinnace_crds::Kind;
use serde::{Deserialize, Serialize};
use sqlx::Row;

use crate::encryption::columns::INSTRUCTION_DETAIL;
use crate::{Result, Revision, Transaction, View, from_json, or_log, to_json};

#[derive(Clone, Debug)]
pub struct Instruction {
    pub namespace: String,
    pub name: String,
    pub verb: Verb,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    /// Of a Bundle with this UID, whose newest version is `from`. Going to that one ends a rollback.
    RollBack { uid: String, from: i64, to: i64, definition: pinnace_crds::Digest, reason: String },
    /// Takes back this batch of changed values from the clusters of a Bundle with this UID.
    UndoValues { uid: String, batch: i64 },
    /// Those of a Bundle's removals that wait.
    ApproveRemovals,
    /// Look for a GitRepo's new commit.
    Poll,
}

impl Verb {
    /// A later instruction replaces an earlier one with the same.
    fn key(&self) -> (Kind, &'static str) {
        match self {
            Self::RollBack { .. } => (Kind::Bundle, "rollback"),
            Self::UndoValues { .. } => (Kind::Bundle, "undo"),
            Self::ApproveRemovals => (Kind::Bundle, "approve"),
            Self::Poll => (Kind::GitRepo, "poll"),
        }
    }
}

impl View {
    pub(crate) async fn instructions_since(
        &mut self,
        kind: Kind,
        since: Revision,
    ) -> Result<Vec<Instruction>> {
        let query =
            sqlx::query("SELECT namespace, name, detail FROM instructions WHERE kind = $1 AND revision > $2");
        let cipher = self.cipher.clone();
        let found = self.read(query.bind(kind.name()).bind(since), |row| {
            let namespace: String = row.try_get(0)?;
            let name: String = row.try_get(1)?;
            let json = cipher.decrypt(&INSTRUCTION_DETAIL, &[&namespace, &name], row.try_get(2)?);
            // A damaged one is not carried out, and giving it again replaces it.
            let verb = or_log(json.and_then(|json| from_json(&json, "instruction")));
            Ok(verb.map(|verb| Instruction { namespace, name, verb }))
        });
        Ok(found.await?.into_iter().flatten().collect())
    }
}

impl Transaction {
    pub async fn instruct(&mut self, Instruction { namespace, name, verb }: &Instruction) -> Result<()> {
        let (kind, word) = verb.key();
        let query = sqlx::query(
            "INSERT INTO instructions VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (kind, namespace, name, verb) DO UPDATE SET revision = $5, detail = $6",
        );
        let query = query.bind(kind.name()).bind(namespace).bind(name).bind(word);
        let detail = self.cipher.encrypt(&INSTRUCTION_DETAIL, &[namespace, name], &to_json(verb)?);
        self.write(query.bind(self.revision).bind(detail)).await
    }

    /// Drops those about one object that a feed had shown by this revision.
    pub async fn finish_instructions(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: &str,
        seen: Revision,
    ) -> Result<()> {
        let query = sqlx::query(
            "DELETE FROM instructions WHERE kind = $1 AND namespace = $2 AND name = $3 AND revision <= $4",
        );
        self.write(query.bind(kind.name()).bind(namespace).bind(name).bind(seen)).await
    }
}
