//! What `pinnace rollback` calls, and `pinnace approve` for removals. Both leave an instruction for the leader.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_admission::repos;
use pinnace_crds::{
    Bundle, BundleStatus, BundleVersion, Cluster, Files, Kind, ObjectMeta, Outcome as Ending, labels, names,
};
use pinnace_store::{Instruction, Page, Verb, View};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::{Admin, Caller};
use crate::error::{ApiError, Result};
use crate::selection::{Outcome, Selection};
use crate::{Service, body};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rollback {
    to: Option<i64>,
    /// Takes back the changed values that have not worked, and leaves the version alone.
    values: bool,
    dry_run: bool,
}

/// How many Clusters are read at a time.
const PAGE: i64 = 500;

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
    caller: Caller,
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
    let bundle: Bundle = record.decode()?;
    let Bundle { metadata, status, .. } = &bundle;
    let refuse = |why: &str| ApiError::conflict(Kind::Bundle, &name, why);
    let newest = status.versions.last().filter(|_| status.observed_generation == metadata.generation);
    let newest = newest.ok_or_else(|| refuse("it has just changed, and is not placed yet; try again"))?;
    let uid = metadata.uid.clone();

    let mut reply;
    let order;
    let mut version = None;
    if request.values {
        let values = &status.rollout.values;
        if values.waiting + values.not_ready == 0 {
            return Err(refuse("no changed values wait or fail; to undo those that work, edit the Clusters"));
        }
        reply = json!({"values": values});
        order = Some((Verb::UndoValues { uid, batch: values.batch }, "changed values".into()));
    } else {
        let to = destination(status, request.to).map_err(|why| refuse(&why))?;
        let is_news = to.number != status.current_version();
        reply = json!({"from": newest, "to": to, "changed": is_news});
        order = to.definition.filter(|_| is_news).map(|definition| {
            let reason = "`pinnace rollback` asked for it".into();
            let verb = Verb::RollBack { uid, from: newest.number, to: to.number, definition, reason };
            (verb, format!("from {newest} to {to}"))
        });
        version = Some(to.number);
    }

    match order.filter(|_| !request.dry_run) {
        Some((verb, detail)) => {
            transaction.audit(actor.did("rollback", Kind::Bundle.name(), (&namespace, &name), detail));
            transaction.instruct(&Instruction { namespace, name, verb }).await?;
            transaction.commit().await?;
        }
        None => drop(transaction),
    }

    // This reads every Cluster, so it comes after the order and outside its transaction.
    let mut view = service.store.view().await?;
    reply["paused"] = left_paused(&mut view, &caller, &bundle, version).await?.into();
    Ok(Json(reply))
}

/// The paused clusters that a rollback to this version does not reach. Without a version, it is one of values.
async fn left_paused(
    view: &mut View,
    caller: &Caller,
    Bundle { metadata, status, .. }: &Bundle,
    to: Option<i64>,
) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for cluster in paused_clusters(view).await? {
        let home = names::cluster_home(&cluster.namespace, &cluster.name);
        let Some(row) = view.deployment(&home, &metadata.name).await? else { continue };
        let goal = &row.placement.goal;
        let is_deployed = goal.live.is_some() && !goal.is_leaving() && !row.placement.is_removal();
        if !is_deployed || row.bundle_namespace() != metadata.namespace || !caller.sees(&cluster.namespace) {
            continue;
        }

        let running = goal.course.number.or(goal.is_current().then(|| status.current_version()));
        let is_left_out = match to {
            Some(to) => running != Some(to),
            None => goal.course.refreshed.as_ref().is_some_and(|it| it.batch == status.rollout.values.batch),
        };
        if is_left_out {
            let shown = cluster.labels.get(labels::DISPLAY_NAME).unwrap_or(&cluster.name);
            let is_foreign = cluster.namespace != metadata.namespace;
            found.push(if is_foreign { format!("{}/{shown}", cluster.namespace) } else { shown.clone() });
        }
    }
    Ok(found)
}

async fn paused_clusters(view: &mut View) -> Result<Vec<ObjectMeta>> {
    let mut paused = Vec::new();
    let mut after = (String::new(), String::new());
    loop {
        let page = Page { namespace: None, after: (&after.0, &after.1), limit: PAGE };
        let records = view.list(Kind::Cluster, page).await?;
        for record in &records {
            // One that cannot be read must not make a rollback that is under way look as if it had failed.
            let Ok(cluster) = record.decode::<Cluster>() else { continue };
            paused.extend(cluster.spec.paused.then_some(cluster.metadata));
        }

        let Some(last) = records.into_iter().next_back() else { return Ok(paused) };
        after = (last.namespace, last.name);
    }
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
