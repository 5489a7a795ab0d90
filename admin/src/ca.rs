//! What `pinnace ca` calls: the steps of replacing the CA, and who has not followed them yet.

use axum::Json;
use axum::extract::{Path, Query, State};
use pinnace_authority::Authority;
use pinnace_store::{View, show_time};
use serde::{Deserialize, Serialize};

use crate::Service;
use crate::access::{Caller, Owner};
use crate::error::{ApiError, Result};

const PAGE: i64 = 1000;

#[derive(Serialize)]
pub(crate) struct Status {
    current: String,
    next: Option<String>,
    own: Vec<String>,
    /// What a Cluster's `status.agent.trust` is once it knows all these, and no other of ours.
    trust: String,
    clusters: usize,
    behind: Vec<Straggler>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Straggler {
    namespace: String,
    name: String,
    last_seen: String,
    offline: bool,
}

#[derive(Deserialize)]
pub(crate) struct Options {
    #[serde(default)]
    force: bool,
}

async fn survey(view: &mut View, authority: &Authority) -> Result<Status> {
    let (current, next, own) = authority.fingerprints();
    let mut status =
        Status { current, next, own, trust: authority.trust().tag(), clusters: 0, behind: Vec::new() };
    let mut page = view.agents_after("", PAGE).await?;
    while let Some(last) = page.last().map(|agent| agent.home.clone()) {
        status.clusters += page.len();
        page.retain(|agent| agent.report.as_ref().is_none_or(|report| report.trust != status.trust));
        status.behind.extend(page.into_iter().map(|agent| Straggler {
            namespace: agent.namespace,
            name: agent.cluster,
            last_seen: show_time(agent.last_seen),
            offline: agent.standing.is_offline,
        }));
        page = view.agents_after(&last, PAGE).await?;
    }
    Ok(status)
}

pub(crate) async fn status(State(service): State<Service>, caller: Caller) -> Result<Json<Status>> {
    caller.need_all_namespaces()?;
    current(&service).await
}

async fn current(service: &Service) -> Result<Json<Status>> {
    let mut view = service.store.view().await?;
    let authority = Authority::read(&mut view).await?;
    survey(&mut view, &authority).await.map(Json)
}

pub(crate) async fn advance(
    State(service): State<Service>,
    Owner(actor): Owner,
    Path(step): Path<String>,
    Query(options): Query<Options>,
) -> Result<Json<Status>> {
    let mut transaction = service.store.begin().await?;
    let mut authority = Authority::read(&mut transaction).await?;
    match step.as_str() {
        "prepare" => authority.prepare()?,
        "cancel" => authority.cancel(),
        "switch" => {
            let behind = survey(&mut transaction, &authority).await?.behind.len();
            if !authority.switch()? {
                return Err(ApiError::refused("no CA is prepared; run `pinnace ca prepare` first"));
            } else if behind > 0 && !options.force {
                return Err(ApiError::refused(format!(
                    "{behind} cluster(s) have not learnt the next CA; `pinnace ca status` lists them, and --force goes ahead"
                )));
            }
        }
        _ => return Err(ApiError::no_route()),
    }
    authority.write(&mut transaction).await?;
    transaction.audit(actor.did(&step, "CA", ("", ""), if options.force { "by force" } else { "" }));
    transaction.commit().await?;
    current(&service).await
}
