//! Follows which nodes are ready.

use std::collections::BTreeMap;

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use pinnace_crds::ObjectRef;

use super::{Api, watch};
use crate::decide::items;

/// Whether each node is ready, by name.
pub type Nodes = BTreeMap<String, bool>;

/// Calls `report` after each change, and with None after a failure to read the nodes.
pub async fn follow(api: Api, mut report: impl FnMut(Option<&Nodes>)) {
    let kind = ObjectRef { api_version: "v1".into(), kind: "Node".into(), ..ObjectRef::default() };
    let mut events = std::pin::pin!(watch::events(api, kind, String::new()));
    let mut nodes = Nodes::new();
    while let Some(event) = events.next().await {
        let is_whole = !matches!(event, Ok(Event::Init | Event::InitApply(_)));
        match event {
            Ok(Event::Init) => nodes.clear(),
            Ok(Event::InitApply(node) | Event::Apply(node)) => nodes.extend([read(node)]),
            Ok(Event::Delete(node)) => drop(nodes.remove(&read(node).0)),
            Ok(Event::InitDone) => {}
            Err(error) => {
                tracing::warn!("cannot watch the nodes: {error}");
                report(None);
                continue;
            }
        }
        if is_whole {
            report(Some(&nodes));
        }
    }
}

fn read(node: DynamicObject) -> (String, bool) {
    let is_ready = items(&node.data["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    (node.metadata.name.unwrap_or_default(), is_ready)
}
