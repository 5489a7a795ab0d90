//! Holds the admins of a namespace to its GitRepoRestrictions, which they cannot change.
//!
//! They could otherwise write the Bundle that no GitRepo of theirs may make, or choose the image of the agents.

use pinnace_bundle::Owner;
use pinnace_crds::{BundleSpec, GitRepoRestriction, Kind, StringMap, Violation, labels};
use pinnace_store::View;
use serde::Deserialize;
use serde_json::Value;

use crate::access::Caller;
use crate::error::{ApiError, Result};

/// A Bundle's fields that give it no rights, so they can be set on one that predates a restriction.
const SAFEGUARDS: [&str; 2] = ["paused", "keepResources"];
/// A Cluster's fields that decide what runs with its agent's rights.
const AGENT_FIELDS: [&str; 2] = ["privateRepoURL", "agentEnvVars"];

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error("under a GitRepoRestriction, only an admin of all namespaces may change what the agents run")]
    Agent,
    #[error("only its GitRepo sets the annotation {}", labels::IMPOSED)]
    Imposed,
}

/// `new` has been admitted.
pub(crate) async fn check(
    view: &mut View,
    caller: &Caller,
    kind: Kind,
    old: Option<&Value>,
    new: &Value,
) -> Result<()> {
    if caller.namespaces.is_empty() || !matches!(kind, Kind::Bundle | Kind::Cluster) {
        return Ok(());
    }

    let rules = GitRepoRestriction::combine(view.each(new["metadata"]["namespace"].as_str()).await?);
    if !rules.confines_bundles() {
        return Ok(());
    }

    let old = old.unwrap_or(&Value::Null);
    let verdict = match kind {
        Kind::Bundle => check_bundle(&rules, &spec_without_files(new)?, old, new),
        _ => check_cluster(old, new),
    };
    let name = new["metadata"]["name"].as_str().unwrap_or_default();
    verdict.map_err(|refusal| ApiError::forbidden(format!("{} {name}: {refusal}", kind.name())))
}

fn spec_without_files(bundle: &Value) -> Result<BundleSpec> {
    let fields = bundle["spec"].as_object().into_iter().flatten().filter(|(key, _)| *key != "resources");
    Ok(serde_json::from_value(fields.map(|(key, field)| (key, field.clone())).collect())?)
}

fn check_bundle(
    rules: &GitRepoRestriction,
    spec: &BundleSpec,
    old: &Value,
    new: &Value,
) -> std::result::Result<(), Refusal> {
    // A rollback deploys as the account that this names.
    let imposed = |bundle: &Value| bundle["metadata"]["annotations"].get(labels::IMPOSED).cloned();
    if imposed(new).is_some() && imposed(new) != imposed(old) {
        return Err(Refusal::Imposed);
    }

    let mut keys =
        [old, new].into_iter().filter_map(|bundle| bundle["spec"].as_object()).flat_map(|spec| spec.keys());
    let is_edited =
        keys.any(|key| !SAFEGUARDS.contains(&key.as_str()) && old["spec"][key] != new["spec"][key]);

    // The agents' Bundle deploys with their own rights, whichever account it names.
    if is_for_agents(new) && (is_edited || !is_for_agents(old)) {
        return Err(Refusal::Agent);
    }
    if is_edited {
        rules.check_bundle(spec)?;
    }
    Ok(())
}

fn is_for_agents(bundle: &Value) -> bool {
    let labels = StringMap::deserialize(&bundle["metadata"]["labels"]).unwrap_or_default();
    Owner::of(&labels) == Some(Owner::Upstream)
}

fn check_cluster(old: &Value, new: &Value) -> std::result::Result<(), Refusal> {
    let is_edited = AGENT_FIELDS.iter().any(|key| old["spec"][key] != new["spec"][key]);
    if is_edited { Err(Refusal::Agent) } else { Ok(()) }
}
