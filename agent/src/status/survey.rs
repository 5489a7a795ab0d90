//! How one stored deployment and its live objects fare.

use futures::StreamExt;
use pinnace_crds::{DeploymentReport, ObjectRef};
use serde::Serialize;

use crate::cluster::Api;
use crate::decide::marks;
use crate::decide::readiness::{Health, health};
use crate::state::{Entry, Record};

const AT_ONCE: usize = 8;

#[derive(Default, Serialize)]
pub struct Deployed {
    pub name: String,
    /// As a BundleDeployment's `deploymentID` has it.
    pub version: Option<String>,
    /// As a BundleDeployment's, where the agent could be asked.
    pub state: String,
    pub message: String,
    pub objects: Vec<Sighted>,
}

#[derive(Serialize)]
pub struct Sighted {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// `Ready`, `InProgress`, `Failing`, `Missing`, `Modified`, `Held` or `Unknown`.
    pub state: &'static str,
    pub message: String,
}

impl Deployed {
    /// The running agent's report says more than what is stored.
    pub fn take_in(&mut self, report: DeploymentReport) {
        if self.state != "Removing" {
            self.state = crate::health::state(&report).to_string();
        }
        self.message = if report.error.is_empty() { report.waiting } else { report.error };
        for drift in report.modified_status.into_iter().filter(|drift| !drift.missing) {
            self.objects.retain(|sighted| sighted.object != drift.object);
            self.objects.push(Sighted { object: drift.object, state: "Modified", message: drift.message });
        }
    }
}

async fn sight(api: &Api, record: &Record, entry: &Entry) -> Sighted {
    let (state, message) = match (api.get(&entry.id).await, &entry.failure) {
        (Err(error), _) => ("Unknown", error.to_string()),
        (Ok(None), Some(why)) => ("Failing", why.clone()),
        // Its TTL has taken it away.
        (Ok(None), None) if entry.id.kind == "Job" && entry.is_applied && !entry.was_cut_short => {
            ("Ready", String::new())
        }
        (Ok(None), None) => {
            ("Missing", if entry.is_applied { "it is gone" } else { "it is not applied yet" }.into())
        }
        (Ok(Some(live)), _) if marks::is_held(&live) => {
            ("Held", "the annotation pinnace/hold suspends its repair".into())
        }
        (Ok(Some(_)), _) if !entry.is_applied && !entry.is_prerequisite => {
            ("Unknown", "it is there, but this version of it is not applied".into())
        }
        (Ok(Some(live)), _) => match health(&live, &record.current.policy.ignored_conditions) {
            Health::Ready => ("Ready", String::new()),
            Health::InProgress(why) => ("InProgress", why),
            Health::Failing(why) => ("Failing", why),
        },
    };
    Sighted { object: entry.id.clone(), state, message }
}

pub async fn survey(api: &Api, record: &Record) -> Deployed {
    let sightings = futures::stream::iter(&record.current.objects).map(|entry| sight(api, record, entry));
    let objects: Vec<_> = sightings.buffered(AT_ONCE).collect().await;
    let failure = record
        .setback
        .as_ref()
        .map(|setback| &setback.message)
        .or(record.operation.as_ref().and_then(|it| it.failed.as_ref()));
    let (state, message) = match failure {
        _ if record.removal.is_some() => ("Removing", failure.cloned().unwrap_or_default()),
        Some(why) => ("ErrApplied", why.clone()),
        None if record.applied != record.wanted().version => {
            ("WaitApplied", "its newest version is not applied in full; the agent's log says why".into())
        }
        None if objects.iter().any(|object| !["Ready", "Held"].contains(&object.state)) => {
            ("NotReady", String::new())
        }
        None => ("Ready", String::new()),
    };
    Deployed {
        name: record.name.clone(),
        version: record.current.version.map(|version| version.to_string()),
        state: state.into(),
        message,
        objects,
    }
}
