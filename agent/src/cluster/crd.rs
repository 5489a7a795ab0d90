//! Waits for a CRD's kind to be served.

use std::time::Duration;

use pinnace_crds::ObjectRef;
use serde_json::Value;

use super::{Api, ApiError};
use crate::decide::{items, readiness, text};

const INTERVAL: Duration = Duration::from_millis(100);
const MAX_LOOKS: usize = 100;

/// Returns the CRD as it is by then. If the kind never comes, the objects that need it say so.
pub async fn await_served(api: &Api, id: &ObjectRef, mut crd: Value) -> Result<Value, ApiError> {
    let ((group, kind), _) = pinnace_render::defined_by(&crd);
    let kind_in = |version: &Value| ObjectRef {
        api_version: format!("{group}/{}", text(&version["name"])),
        kind: kind.clone(),
        ..ObjectRef::default()
    };
    let mut awaited: Vec<_> = items(&crd["spec"]["versions"])
        .iter()
        .filter(|version| version["served"] == true)
        .map(kind_in)
        .collect();
    for _ in 0..MAX_LOOKS {
        while let Some(kind) = awaited.last().filter(|_| readiness::is_established(&crd))
            && api.served(kind).await.is_ok()
        {
            awaited.pop();
        }
        if awaited.is_empty() {
            break;
        }
        tokio::time::sleep(INTERVAL).await;
        crd = api.get(id).await?.unwrap_or(crd);
    }
    Ok(crd)
}
