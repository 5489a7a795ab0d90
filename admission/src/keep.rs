//! Stores an admitted object, in the caller's transaction.

use pinnace_crds::schema::FieldError;
use pinnace_crds::{Kind, labels};
use pinnace_store::{Actor, Transaction};
use serde_json::Value;

use crate::{Admission, Rejection, Result, edits, repos};

impl Admission<'_> {
    /// If the object is rejected, nothing has been written.
    pub async fn keep(
        &self,
        transaction: &mut Transaction,
        actor: &Actor,
        name: &str,
        object: Value,
    ) -> Result<()> {
        self.check_neighbours(transaction, name, &object).await?;
        self.check_criteria(transaction, name, &object).await?;
        if self.kind == Kind::GitRepo {
            repos::impose_safeguards(transaction, self.namespace, name, &object).await?;
        }
        let (action, edits) =
            self.old.map_or(("create", String::new()), |old| ("update", edits(old, &object)));
        transaction.audit(actor.did(action, self.kind.name(), (self.namespace, name), edits));
        transaction.put(self.kind, object).await?;
        Ok(())
    }

    /// The rules that involve other objects.
    async fn check_neighbours(
        &self,
        transaction: &mut Transaction,
        name: &str,
        object: &Value,
    ) -> Result<()> {
        let error = match (self.kind, object["spec"]["clientID"].as_str()) {
            (Kind::Cluster, Some(client_id)) => {
                let other = transaction
                    .cluster_with_client_id(self.namespace, client_id)
                    .await?
                    .filter(|other| other.name != name);
                other.map(|other| {
                    FieldError::new("spec.clientID", format!("Cluster {} has it already", other.name))
                })
            }
            (Kind::ClusterRegistrationToken, _) => {
                let secret = transaction
                    .get(Kind::Secret, self.namespace, name)
                    .await?
                    .map(|record| record.value())
                    .transpose()?;
                let is_foreign = secret
                    .is_some_and(|secret| secret["metadata"]["annotations"][labels::TOKEN_UID].is_null());
                is_foreign.then(|| {
                    FieldError::new(
                        "metadata.name",
                        "a token needs a Secret of its name, and another Secret has it",
                    )
                })
            }
            _ => None,
        };
        error.map_or(Ok(()), |error| Err(Rejection::invalid(self.kind, name, vec![error])))
    }
}
