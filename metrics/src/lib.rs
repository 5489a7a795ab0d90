//! What Prometheus is told. All names and labels are in this crate, since users' alerts depend on them.
//!
//! The crate is internal and offers no stable API.

pub mod agent;
pub mod fleet;
pub mod plain;
pub mod upstream;

use std::sync::OnceLock;

use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, Histogram, HistogramOpts, Opts, Registry, TextEncoder, default_registry,
};

/// It does for any plain text.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub static BUILD: Gauge<1> = Gauge::new("pinnace_build_info", "The program's version.", ["version"]);

/// A metric with `N` labels.
pub struct Metric<T, const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; N],
    /// None if the name is unfit, which a test would show.
    made: OnceLock<Option<T>>,
}

pub type Counter<const N: usize> = Metric<CounterVec, N>;
pub type Gauge<const N: usize> = Metric<GaugeVec, N>;
pub type Timer = Metric<Histogram, 0>;

fn enter<T: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<T>) -> Option<T> {
    made.ok().filter(|made| registry.register(Box::new(made.clone())).is_ok())
}

impl<T, const N: usize> Metric<T, N> {
    const fn new(name: &'static str, help: &'static str, labels: [&'static str; N]) -> Self {
        Self { name, help, labels, made: OnceLock::new() }
    }
}

impl<const N: usize> Counter<N> {
    /// Adding zero makes the series, without which an alert would miss the first increase.
    pub fn add(&self, labels: [&str; N], count: usize) {
        let make =
            || enter(default_registry(), CounterVec::new(Opts::new(self.name, self.help), &self.labels));
        if let Some(made) = self.made.get_or_init(make) {
            made.with_label_values(&labels).inc_by(count as f64);
        }
    }
}

impl<const N: usize> Gauge<N> {
    fn make(&self, registry: &Registry) -> Option<GaugeVec> {
        enter(registry, GaugeVec::new(Opts::new(self.name, self.help), &self.labels))
    }

    pub fn set(&self, labels: [&str; N], value: i64) {
        if let Some(made) = self.made.get_or_init(|| self.make(default_registry())) {
            made.with_label_values(&labels).set(value as f64);
        }
    }
}

impl Timer {
    pub fn observe(&self, took: std::time::Duration) {
        let options = || {
            HistogramOpts::new(self.name, self.help).buckets(vec![0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 25.0])
        };
        if let Some(made) =
            self.made.get_or_init(|| enter(default_registry(), Histogram::with_opts(options())))
        {
            made.observe(took.as_secs_f64());
        }
    }
}

/// Gauges that are worked out for one scrape, so that no series outlives what it is about.
#[derive(Default)]
pub struct Scrape {
    registry: Registry,
    gauges: std::collections::HashMap<&'static str, Option<GaugeVec>>,
}

impl Scrape {
    pub fn set<const N: usize>(&mut self, gauge: &Gauge<N>, labels: [&str; N], value: i64) {
        if let Some(made) = self.gauges.entry(gauge.name).or_insert_with(|| gauge.make(&self.registry)) {
            made.with_label_values(&labels).set(value as f64);
        }
    }

    /// In Prometheus's text format, after all that the process has counted.
    pub fn text(self) -> String {
        BUILD.set([env!("CARGO_PKG_VERSION")], 1);
        let families = [prometheus::gather(), self.registry.gather()].concat();
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}
