//! What follows a restore: approving of the clusters that it holds, and removing the orphans that it leaves.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_crds::{Kind, names};
use pinnace_store::Consequences;
use serde_json::Value;

use crate::Service;
use crate::access::Admin;
use crate::error::Result;
use crate::selection::{Outcome, Selection};

pub(crate) async fn resume(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let selection = Selection::read(&headers, body).await?;
    let (mut transaction, mut outcomes) = (service.store.begin().await?, Vec::new());
    for record in selection.find(&mut transaction, Kind::Cluster, &namespace).await? {
        let home = names::cluster_home(&namespace, &record.name);
        let result = match transaction.agent(&home).await?.filter(|agent| agent.standing.is_restored) {
            None if selection.is_bulk() => continue,
            None => Err("it is not held after a restore".into()),
            Some(agent) => {
                let rows = transaction.deployments_of(&home).await?;
                let placements = rows.iter().map(|row| (&*row.name, &row.placement));
                let consequences = Consequences::of(agent.report.as_deref(), placements);
                if selection.is_bulk() && consequences.needs_a_look() {
                    Err(format!("an approval {consequences}; give it by name"))
                } else if selection.is_bulk() && transaction.count_requests(&home).await? > 0 {
                    Err("another box asks for it; see `kubectl get clusterregistrations`, and approve it by name".into())
                } else {
                    transaction.approve_restore(&home).await?;
                    Ok(format!("approved, which {consequences}"))
                }
            }
        };
        outcomes.push(Outcome::of(&record.name, result));
    }
    selection.finish(transaction, (&actor, "approve"), (Kind::Cluster, &namespace), outcomes).await
}

pub(crate) async fn remove_orphan(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path((namespace, bundle)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let selection = Selection::read(&headers, body).await?;
    let (mut transaction, mut outcomes) = (service.store.begin().await?, Vec::new());
    for record in selection.find(&mut transaction, Kind::Cluster, &namespace).await? {
        let home = names::cluster_home(&namespace, &record.name);
        let is_placed = transaction.deployment(&home, &bundle).await?.is_some();
        let found = transaction.agent(&home).await?.filter(|_| !is_placed).and_then(|agent| {
            let uid = agent.report.as_ref()?.deployed.iter().find(|entry| entry.name == bundle)?.uid.clone();
            Some((agent, uid))
        });
        let result = match found {
            None if selection.is_bulk() => continue,
            None => Err(format!("it has no orphan {bundle}")),
            Some((agent, _)) if agent.standing.is_frozen() => {
                Err("it gets no orders until it is approved".into())
            }
            Some((mut agent, uid)) => {
                agent.evictions.insert(bundle.clone(), uid);
                transaction.put_evictions(&home, &agent.evictions).await?;
                Ok(format!("ordered to remove {bundle}"))
            }
        };
        outcomes.push(Outcome::of(&record.name, result));
    }
    selection.finish(transaction, (&actor, "remove-orphan"), (Kind::Cluster, &namespace), outcomes).await
}
