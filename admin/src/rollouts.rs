//! What `pinnace rollback` calls, and `pinnace approve` for removals. Both leave an instruction for the leader.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_admission::repos;
use pinnace_crds::{Bundle, BundleStatus, BundleVersion, Files, Kind, Outcome as Ending};
use pinnace_store::{Instruction, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Admin;
use crate::error::{ApiError, Result};
use crate::selection::{Outcome, Selection};
use crate::{Service, body};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rollback {
    to: Option<i64>,
    dry_run: bool,
}

/// Unless it is told, it goes to the last good version, or else to the one before. Asking twice goes no further back.
fn destination(status: &BundleStatus, to: Option<i64>) -> std::result::Result<&BundleVersion, String> {
    let versions = &status.versions;
    let Some(number) = to else {
        let (newest, earlier) = versions.split_last().ok_or("it has no versions yet")?;
        let current = versions.iter().find(|version| version.number == status.rollout.rolled_back_to);
        let untried = || earlier.iter().rfind(|version| version.outcome != Some(Ending::RolledBack));
        let good = current.filter(|current| current.outcome == Some(Ending::Good));
        let found = good.or(BundleVersion::last_good(versions, newest.number)).or(current).or_else(untried);
        return found.ok_or_else(|| "it has no earlier version that was not rolled back itself".into());
    };
    versions.iter().find(|version| version.number == number).ok_or_else(|| {
        let kept: Vec<_> = versions.iter().map(|version| version.number.to_string()).collect();
        format!("it has no version {number}; the kept ones are {}", kept.join(", "))
    })
}

pub(crate) async fn roll_back(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let request: Rollback = body::request("a rollback", &headers, body).await?;
    let mut transaction = service.store.begin().await?;
    let record = transaction
        .get(Kind::Bundle, &namespace, &name)
        .await?
        .ok_or_else(|| ApiError::not_found(Kind::Bundle, &name))?;
    let (Bundle { metadata, status, .. }, refuse) =
        (record.decode()?, |why: &str| ApiError::conflict(Kind::Bundle, &name, why));
    let newest = status.versions.last().filter(|_| status.observed_generation == metadata.generation);
    let newest = newest.ok_or_else(|| refuse("it has just changed, and is not placed yet; try again"))?;
    let to = destination(&status, request.to).map_err(|why| refuse(&why))?;
    let is_news = to.number
        != Some(status.rollout.rolled_back_to).filter(|number| *number != 0).unwrap_or(newest.number);
    if let Some(definition) = to.definition.filter(|_| is_news && !request.dry_run) {
        let reason = "`pinnace rollback` asked for it".into();
        let verb =
            Verb::RollBack { uid: metadata.uid, from: newest.number, to: to.number, definition, reason };
        transaction.audit(actor.did(
            "rollback",
            Kind::Bundle.name(),
            (&namespace, &name),
            format!("from {newest} to {to}"),
        ));
        transaction.instruct(&Instruction { namespace, name: name.clone(), verb }).await?;
        transaction.commit().await?;
    }
    Ok(Json(json!({"from": newest, "to": to, "changed": is_news})))
}

/// For `pinnace diff`: the spec, with its files, that clusters have while a bundle is rolled back. It is null otherwise.
pub(crate) async fn stand_in(
    State(service): State<Service>,
    _: Admin,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<Value>> {
    let mut view = service.store.view().await?;
    let record = view
        .get(Kind::Bundle, &namespace, &name)
        .await?
        .ok_or_else(|| ApiError::not_found(Kind::Bundle, &name))?;
    let Some((mut spec, content)) = pinnace_overview::stand_in(&mut view, &record.decode()?).await? else {
        return Ok(Json(json!({"spec": null})));
    };
    spec.resources = serde_json::from_slice::<Files>(&view.blob(content).await?)?.resources;
    Ok(Json(json!({"spec": spec})))
}

pub(crate) async fn approve_removals(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path((namespace, plural)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let kind = [Kind::Bundle, Kind::GitRepo]
        .into_iter()
        .find(|kind| kind.plural() == plural)
        .ok_or_else(ApiError::no_route)?;
    let selection = Selection::read(&headers, body).await?;
    let (mut transaction, mut outcomes) = (service.store.begin().await?, Vec::new());
    for record in selection.find(&mut transaction, kind, &namespace).await? {
        let bundles = match kind {
            Kind::GitRepo => repos::made_by(&mut transaction, Kind::Bundle, &namespace, &record.name).await?,
            _ => vec![record.clone()],
        };
        let mut approved = Vec::new();
        for bundle in bundles {
            let status = bundle.decode::<Bundle>()?.status;
            let count = status.waiting_removals;
            let what = if status.waiting_prunes > 0 { "most objects of " } else { "" };
            if count > 0 {
                approved.push(format!(
                    "{what}{} from {}",
                    bundle.name,
                    pinnace_terminal::count(count, "cluster")
                ));
                let (namespace, name) = (bundle.namespace, bundle.name);
                transaction.instruct(&Instruction { namespace, name, verb: Verb::ApproveRemovals }).await?;
            }
        }
        let result = match approved.is_empty() {
            true if selection.is_bulk() => continue,
            true => Err("no removal of it waits for approval".into()),
            false => Ok(format!("approved, which removes {}", approved.join(", "))),
        };
        outcomes.push(Outcome::of(&record.name, result));
    }
    selection.finish(transaction, (&actor, "approve"), (kind, &namespace), outcomes).await
}
