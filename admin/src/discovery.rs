//! The documents from which a client learns what is served.

use pinnace_crds::{API_VERSION, GROUP, Kind, VERSION};
use serde_json::{Value, json};

use crate::route::is_read_only;

pub(crate) fn document(path: &[&str]) -> Option<Value> {
    let version = json!({"groupVersion": API_VERSION, "version": VERSION});
    let group = json!({"apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version});
    Some(match path {
        // The Kubernetes release whose API conventions are followed.
        ["version"] => {
            json!({"major": "1", "minor": "34", "gitVersion": concat!("v1.34.0+pinnace-", env!("CARGO_PKG_VERSION"))})
        }
        ["api"] => json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ["api", "v1"] => resources("v1"),
        ["apis"] => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": [group]}),
        ["apis", GROUP] => group,
        ["apis", GROUP, VERSION] => resources(API_VERSION),
        _ => return None,
    })
}

fn resources(api_version: &str) -> Value {
    let describe = |&kind: &Kind| {
        let writes: &[&str] = if is_read_only(kind) { &[] } else { &["create", "delete", "patch", "update"] };
        let short_names: &[&str] = if kind == Kind::Namespace { &["ns"] } else { &[] };
        json!({
            "name": kind.plural(), "singularName": kind.name().to_lowercase(), "kind": kind.name(), "namespaced": kind.is_namespaced(),
            "verbs": ([&["get", "list", "watch"], writes].concat()), "categories": kind.categories(), "shortNames": short_names,
        })
    };
    let mut resources: Vec<_> =
        Kind::ALL.iter().filter(|kind| kind.api_version() == api_version).map(describe).collect();
    resources.extend((api_version == "v1").then(crate::events::resource));
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
}
