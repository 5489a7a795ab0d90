//! Events in Kubernetes' form, as `kubectl describe`, `kubectl events` and `kubectl get events` read them.

use axum::Json;
use axum::response::{IntoResponse, Response};
use pinnace_crds::{Kind, Operator};
use pinnace_overview::{EventLine, recent_events};
use pinnace_store::{Inquiry, Role};
use serde_json::{Value, json};

use crate::access::Caller;
use crate::error::{ApiError, Result};
use crate::route::{Form, Params};
use crate::{Service, filter, table};

const MAX_LISTED: i64 = 1000;

pub(crate) fn resource() -> Value {
    json!({"name": "events", "singularName": "event", "kind": "Event", "namespaced": true, "verbs": ["list"], "shortNames": ["ev"]})
}

fn object(event: &EventLine) -> Value {
    let source = if event.actor.is_empty() { "pinnace" } else { &event.actor };
    json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"name": format!("{}.{}", event.name, event.id), "namespace": event.namespace, "creationTimestamp": event.first},
        "involvedObject": {"apiVersion": Kind::named(&event.kind).map(Kind::api_version), "kind": event.kind, "namespace": event.namespace, "name": event.name},
        "reason": event.reason, "message": event.message, "type": if event.warning { "Warning" } else { "Normal" },
        "source": {"component": source}, "reportingComponent": source,
        "firstTimestamp": event.first, "lastTimestamp": event.last, "count": event.count,
    })
}

pub(crate) async fn list(
    service: &Service,
    caller: &Caller,
    namespace: &str,
    params: &Params,
    form: Form,
) -> Result<Response> {
    caller.need_namespace(namespace)?;
    if params.is_watch() {
        return Err(ApiError::not_allowed(
            "events cannot be watched; `pinnace status --watch` follows the fleet",
        ));
    }
    let mut fields = filter::parse(&params.field_selector)?;
    // An object's events are those of its name, so that one that was made anew shows what became of the last.
    fields
        .match_expressions
        .retain(|test| !["involvedObject.uid", "involvedObject.apiVersion"].contains(&&*test.key));
    let selectable = |event: &EventLine| {
        let fields = [
            ("involvedObject.kind", &*event.kind),
            ("involvedObject.name", &event.name),
            ("involvedObject.namespace", &event.namespace),
            ("reason", &event.reason),
            ("type", if event.warning { "Warning" } else { "Normal" }),
        ];
        pinnace_crds::StringMap::from(fields.map(|(key, value)| (key.into(), value.into())))
    };
    if let Some(other) = fields
        .match_expressions
        .iter()
        .find(|test| !selectable(&EventLine::default()).contains_key(&test.key))
    {
        return Err(ApiError::bad_request(format!("cannot select events on the field {:?}", other.key)));
    }
    let exact = |key: &str| {
        let test = fields
            .match_expressions
            .iter()
            .find(|test| test.key == key && test.operator == Operator::In && test.values.len() == 1);
        test.and_then(|test| test.values.first()).map_or("", String::as_str)
    };
    let (kind, name) = (exact("involvedObject.kind"), exact("involvedObject.name"));
    let mut view = service.store.view().await?;
    let mut events = recent_events(
        &mut view,
        Inquiry { namespaces: caller.among(namespace), kind, name, limit: MAX_LISTED, ..Inquiry::default() },
    )
    .await?;
    let is_shown = |kind: Kind| kind != Kind::Secret || caller.role == Role::Admin;
    events
        .retain(|event| Kind::named(&event.kind).is_some_and(is_shown) && fields.matches(&selectable(event)));
    let metadata = json!({"resourceVersion": view.revision().to_string()});
    if form != Form::Table {
        let items = Vec::from_iter(events.iter().map(object));
        return Ok(Json(
            json!({"apiVersion": "v1", "kind": "EventList", "metadata": metadata, "items": items}),
        )
        .into_response());
    }
    let rows = events.iter().map(|event| {
        let (object, about) = (object(event), format!("{}/{}", event.kind.to_lowercase(), event.name));
        let cells = json!([
            table::age(&event.last),
            object["type"],
            event.reason,
            about,
            object["reportingComponent"],
            event.message
        ]);
        json!({"cells": cells, "object": object})
    });
    let columns =
        ["Last Seen", "Type", "Reason", "Object", "From", "Message"].map(|name| table::column(name, ""));
    Ok(Json(table::assemble(columns.into(), rows.collect(), metadata)).into_response())
}
