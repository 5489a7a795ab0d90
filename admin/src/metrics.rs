//! `/metrics`.

use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use pinnace_metrics::{Scrape, fleet};
use pinnace_overview::{Audience, Observer};

use crate::Service;
use crate::access::Caller;

/// Prometheus waits for ten seconds, and the process's own metrics matter most when the database is away.
const DEADLINE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Metrics {
    /// None for a replica that serves agents alone.
    pub observer: Option<Observer>,
    pub per_cluster: bool,
}

impl Metrics {
    pub async fn text(&self, audience: &Audience) -> String {
        let mut scrape = Scrape::default();
        if let Some(observer) = &self.observer {
            let measured =
                tokio::time::timeout(DEADLINE, observer.measure(audience, self.per_cluster, &mut scrape))
                    .await;
            scrape.set(&fleet::READABLE, [], matches!(measured, Ok(Ok(()))).into());
        }
        scrape.text()
    }
}

pub(crate) async fn scrape(State(service): State<Service>, caller: Caller) -> impl IntoResponse {
    ([(CONTENT_TYPE, pinnace_metrics::CONTENT_TYPE)], service.metrics.text(&caller.audience()).await)
}
