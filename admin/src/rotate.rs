//! What `pinnace rotate` calls.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_crds::{Kind, names};
use serde_json::Value;

use crate::Service;
use crate::access::Admin;
use crate::error::Result;
use crate::selection::{Outcome, Selection};

pub(crate) async fn rotate(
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
        let result = match transaction.agent(&home).await? {
            None if selection.is_bulk() => continue,
            None => Err("no agent has enrolled as it".into()),
            Some(agent) if agent.standing.is_offline => {
                Ok("will rotate its credential when it is back online".into())
            }
            Some(_) => Ok("ordered to rotate its credential".into()),
        };
        transaction.order_rotation(&home).await?;
        outcomes.push(Outcome::of(&record.name, result));
    }
    selection.finish(transaction, (&actor, "order-rotation"), (Kind::Cluster, &namespace), outcomes).await
}
