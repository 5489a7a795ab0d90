//! Looks for an autoscaler that no bundle declares, as `kubectl autoscale` makes.

use pinnace_crds::ObjectRef;

use super::{Api, ApiError};
use crate::decide::replicas::{self, Bounds};

pub async fn bounds(api: &Api, workload: &ObjectRef) -> Result<Option<Bounds>, ApiError> {
    let like = ObjectRef {
        api_version: "autoscaling/v1".into(),
        kind: "HorizontalPodAutoscaler".into(),
        ..workload.clone()
    };
    match api.list(&like, "").await {
        Err(error) if error.code() == Some(403) => Ok(None),
        listed => Ok(listed?.iter().find_map(|autoscaler| replicas::bounds(autoscaler, workload))),
    }
}
