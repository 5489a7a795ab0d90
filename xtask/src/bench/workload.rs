//! The bundles that simulated clusters get.

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::admin::Admin;

pub const BUNDLES: usize = 10;

pub fn name(bundle: usize) -> String {
    format!("app-{bundle}")
}

/// Ten ConfigMaps in 8 kB. Versions differ in one line.
pub fn resources(bundle: usize, version: usize) -> Value {
    let object = |object: usize| {
        let line = |line: usize| {
            format!("  key{line}: {}\n", hex::encode(Sha256::digest(format!("{bundle} {object} {line}"))))
        };
        let data: String = (0..10).map(line).collect();
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}-{object}\ndata:\n{data}",
            name(bundle)
        )
    };
    let objects: String = (0..10).map(object).collect();
    json!([{"name": "objects.yaml", "content": format!("{objects}  version: v{version}\n")}])
}

/// It goes to all clusters at once, as the baseline's changes do.
pub fn spec(bundle: usize, version: usize) -> Value {
    json!({
        "targets": [{"clusterSelector": {}}],
        "resources": resources(bundle, version),
        "rolloutStrategy": {"maxUnavailable": "100%"},
    })
}

/// With no strategy, which is the default.
pub fn in_waves(bundle: usize, version: usize) -> Value {
    json!({"resources": resources(bundle, version), "rolloutStrategy": null})
}

/// The four default partitions, with a limit that makes them go one after the other.
pub fn in_turns(bundle: usize, version: usize) -> Value {
    json!({"resources": resources(bundle, version), "rolloutStrategy": {"maxUnavailable": "10%"}})
}

/// The bundles, and a group of all clusters.
pub fn create(admin: &Admin) -> Result<()> {
    (0..BUNDLES).try_for_each(|bundle| admin.create("Bundle", &name(bundle), spec(bundle, 0)))?;
    admin.create("ClusterGroup", "all", json!({"selector": {}}))
}

pub fn await_ready(admin: &Admin, clusters: u32) -> Result<()> {
    (0..BUNDLES).try_for_each(|bundle| admin.await_ready(&name(bundle), clusters))
}
