//! Watch: the store's feed as a stream of events.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use pinnace_crds::Kind;
use pinnace_store::{Changes, Interest, Revision, Store, Writes};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::error::{ApiError, Result};
use crate::filter::Filter;
use crate::present::{Presenter, Row};
use crate::route::Call;
use crate::{Service, read};

pub(crate) fn watch(Service { store, mut stopping, .. }: Service, call: Call) -> Result<Response> {
    let since = match call.params.resource_version.as_str() {
        _ if call.params.send_initial_events => None,
        "" | "0" => None,
        text => Some(text.parse().map_err(|_| ApiError::bad_request("resourceVersion is not a number"))?),
    };
    let lifetime =
        call.params.timeout_seconds.filter(|seconds| *seconds > 0).map_or(Duration::MAX, Duration::from_secs);
    let mut watcher =
        Watcher { filter: Filter::of(&call)?, store, call, matching: HashSet::new(), seeded_at: 0 };
    let (sender, mut chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            Err(error) = watcher.run(since, &sender) => drop(sender.send(event("ERROR", error.status())).await),
            () = sender.closed() => {}
            () = async { drop(stopping.wait_for(|stopping| *stopping).await) } => {}
            () = tokio::time::sleep(lifetime) => {}
        }
    });
    let stream = futures::stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(stream)).into_response())
}

fn event(kind: &str, object: Value) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

struct Watcher {
    store: Store,
    call: Call,
    filter: Filter,
    /// With a label selector: who matches, so that one who stops can be reported as deleted.
    matching: HashSet<(String, String)>,
    /// The revision at which `matching` was first filled.
    seeded_at: Revision,
}

impl Watcher {
    /// Each chunk holds whole transactions, so a client that resumes after one misses nothing.
    async fn run(&mut self, since: Option<Revision>, sender: &mpsc::Sender<String>) -> Result<Infallible> {
        let mut chunk = self.start(since.is_none()).await?;
        let mut cursor = since.unwrap_or(self.seeded_at);
        let interest = match self.call.kind {
            Kind::BundleDeployment => Interest { deployments: Writes::All, ..Interest::default() },
            kind => Interest { kinds: vec![kind], objects: Writes::All, ..Interest::default() },
        };
        let mut feed = self.store.feed(cursor, interest);
        loop {
            let changes = feed.read().await?;
            let reached = changes.revision;
            chunk += &self.events(cursor, changes).await?;
            cursor = reached;
            if !chunk.is_empty() {
                self.call.caller.check_again(&self.store).await?;
                // If the client is gone, the caller notices.
                let _ = sender.send(std::mem::take(&mut chunk)).await;
            }
            feed.wait().await;
        }
    }

    async fn start(&mut self, sends_existing: bool) -> Result<String> {
        let (mut view, mut chunk) = (self.store.view().await?, String::new());
        self.seeded_at = view.revision();
        let mut presenter = Presenter::new(&mut view, self.call.kind);
        if sends_existing || self.filter.tests_labels() {
            for row in
                read::find(&mut presenter, &self.call, &self.filter, Default::default(), usize::MAX).await?
            {
                self.matching.extend(self.filter.tests_labels().then(|| key(&row)));
                if sends_existing {
                    chunk += &event("ADDED", self.call.dress(presenter.show(&row, &self.call).await?));
                }
            }
        }
        if self.call.params.send_initial_events {
            let metadata = json!({"resourceVersion": self.seeded_at.to_string(), "annotations": {"k8s.io/initial-events-end": "true"}});
            chunk += &event(
                "BOOKMARK",
                json!({"apiVersion": self.call.kind.api_version(), "kind": self.call.kind.name(), "metadata": metadata}),
            );
        }
        Ok(chunk)
    }

    async fn events(&mut self, cursor: Revision, changes: Changes) -> Result<String> {
        let deleted = changes
            .deleted_objects
            .into_iter()
            .map(Row::from)
            .chain(changes.deleted_deployments.into_iter().map(Row::from));
        let present =
            changes.objects.into_iter().map(Row::from).chain(changes.deployments.into_iter().map(Row::from));
        let mut rows: Vec<_> =
            deleted.map(|row| (row, false)).chain(present.map(|row| (row, true))).collect();
        rows.retain(|(row, _)| self.filter.admits_name(row));
        rows.sort_by_key(|(row, _)| row.revisions().2);
        let mut chunk = String::new();
        if rows.is_empty() {
            return Ok(chunk);
        }

        let mut view = self.store.view().await?;
        let mut presenter = Presenter::new(&mut view, self.call.kind);
        for (row, exists) in rows {
            let (created, relabelled, _) = row.revisions();
            let fits = presenter.matches(&row, &self.filter).await?;
            let was_listed = self.matching.remove(&key(&row));
            let was_shown = created <= cursor
                && match self.filter.tests_labels() {
                    false => true,
                    true if cursor >= self.seeded_at => was_listed,
                    // What its labels were before the watch began is not kept, so assume that the client has it.
                    true => fits || relabelled > cursor,
                };
            let is_shown = exists && fits;
            self.matching.extend((is_shown && self.filter.tests_labels()).then(|| key(&row)));
            let kind = match (was_shown, is_shown) {
                (false, true) => "ADDED",
                (true, true) => "MODIFIED",
                (true, false) => "DELETED",
                (false, false) => continue,
            };
            chunk += &event(kind, self.call.dress(presenter.show(&row, &self.call).await?));
        }
        Ok(chunk)
    }
}

fn key(row: &Row) -> (String, String) {
    (row.id().0.into(), row.id().1.into())
}
