//! What all agents add up to, and the report of it.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use pinnace_protocol::CallError;
use serde::Serialize;
use serde_json::{Value, json};

const FORMAT: u32 = 1;
const MAX_CAUSES: usize = 20;

/// The first four are how many there are now, and the rest how many there have been.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub enrolled: u64,
    pub connected: u64,
    pub deployments_ready: u64,
    pub deployments_failed: u64,
    pub enrolments: u64,
    pub downloads: u64,
    pub reconnects: u64,
    pub restarts: u64,
    pub drifts: u64,
    pub errors: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Timing {
    Identity,
    Content,
    Status,
    Reconnect,
    Rollout,
}

pub struct Totals {
    pub counts: Counts,
    /// Until it has been shown.
    pub last_error: Option<String>,
    started: Instant,
    /// In microseconds.
    timings: BTreeMap<Timing, Histogram<u64>>,
    causes: BTreeMap<String, u64>,
    /// When the first agent heard of the change at each of the upstream's revisions.
    first_heard: HashMap<i64, Instant>,
}

impl Totals {
    pub fn new() -> Self {
        let (timings, causes, first_heard) = Default::default();
        Self {
            counts: Counts::default(),
            last_error: None,
            started: Instant::now(),
            timings,
            causes,
            first_heard,
        }
    }

    pub fn time(&mut self, timing: Timing, took: Duration) {
        if let (false, Ok(new)) = (self.timings.contains_key(&timing), Histogram::new(3)) {
            self.timings.insert(timing, new);
        }
        let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
        self.timings.entry(timing).and_modify(|histogram| histogram.record(micros).unwrap_or(()));
    }

    pub fn first_heard(&mut self, revision: i64) -> Instant {
        *self.first_heard.entry(revision).or_insert_with(Instant::now)
    }

    pub fn fail(&mut self, error: &CallError) {
        let cause = error.to_string();
        let has_room = self.causes.len() < MAX_CAUSES || self.causes.contains_key(&cause);
        *self.causes.entry(if has_room { cause.clone() } else { "other".into() }).or_default() += 1;
        (self.last_error, self.counts.errors) = (Some(cause), self.counts.errors + 1);
    }

    pub fn progress(&self, agents: u32) -> Value {
        let mut progress = json!(self.counts);
        (progress["agents"], progress["seconds"]) =
            (agents.into(), (self.started.elapsed().as_millis() as f64 / 1e3).into());
        progress
    }

    pub fn report(&self, agents: u32) -> Value {
        let summary = |histogram: &Histogram<u64>| {
            let [p50, p90, p99, max] =
                [0.5, 0.9, 0.99, 1.0].map(|quantile| histogram.value_at_quantile(quantile) as f64 / 1e3);
            json!({"count": histogram.len(), "p50": p50, "p90": p90, "p99": p99, "max": max})
        };
        let timings: BTreeMap<_, _> =
            self.timings.iter().map(|(timing, histogram)| (timing, summary(histogram))).collect();
        let mut report = self.progress(agents);
        (report["format"], report["milliseconds"], report["causes"]) =
            (FORMAT.into(), json!(timings), json!(self.causes));
        report
    }
}
