//! Lets a bundle import a secret only if its ServiceAccount could read that itself.

use pinnace_crds::Import;
use serde_json::Value;

use super::prepare::{Failure, Job};
use crate::cluster::Api;
use crate::decide::exchange;
use crate::decide::policy::Policy;

impl Job {
    pub(super) async fn check_secret_imports(&self, api: &Api, policy: &Policy) -> Result<(), Failure> {
        for import in &self.wiring.imports {
            let Some((value, true)) = self.wiring.imported.0.get(&import.name) else { continue };
            let Some(from) = import.producer() else { continue };
            let explain = |why: String| format!("import {}, from {from}: {why}", import.name);

            if let Some(account) = &policy.service_account
                && !self.has_already(import, value)
            {
                let objects = self.context.exchange.lock().objects_behind(from, value);
                let unknown = || explain("it is secret, and its source is not known yet".into());
                for id in objects.ok_or_else(|| Failure::Passing(unknown()))? {
                    let Err(error) = api.get(&id).await else { continue };
                    let why = if error.code() == Some(403) {
                        format!(
                            "it is secret, and the ServiceAccount {account} may not get {id}; give it that right"
                        )
                    } else {
                        format!("cannot read {id}: {error}")
                    };
                    return Err(Failure::of(&error, explain(why)));
                }
            }

            // Only now, since whether it fits a schema says something about the value.
            exchange::check_schema(import, value, true).map_err(|why| Failure::Final(explain(why)))?;
        }
        Ok(())
    }

    /// The deployed version can always be rendered again with what it has, also while its producer is not ready.
    fn has_already(&self, import: &Import, value: &Value) -> bool {
        let current = &self.record.current;
        current.version == Some(self.version)
            && current.policy.wiring.value_of(import).is_some_and(|(deployed, _)| deployed == *value)
    }
}
