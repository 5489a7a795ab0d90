//! Gives each namespace that has clusters a Bundle with the agent's chart, and keeps that chart this program's.
//!
//! All else in it is the operators' to edit. From there on it is placed and rolled out as any other.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use pinnace_admission::{Admission, Rejection};
use pinnace_bundle::Owner;
use pinnace_crds::support::Features;
use pinnace_crds::{AGENT_BUNDLE, Kind};
use pinnace_store::{Actor, Event, Interest, Page, Result, Store, Writes};

pub(crate) async fn run(store: &Store) -> Result<Infallible> {
    let interest = Interest {
        kinds: vec![Kind::Bundle, Kind::Namespace],
        objects: Writes::Orders,
        ..Interest::default()
    };
    let (mut feed, mut open) = (store.feed(0, interest), BTreeSet::new());
    loop {
        let changes = feed.read().await?;
        for record in changes.deleted_objects.into_iter().chain(changes.objects) {
            match record.kind() {
                Some(Kind::Namespace) => open.insert(record.name),
                _ => record.name == AGENT_BUNDLE && open.insert(record.namespace),
            };
        }
        for namespace in open.clone() {
            if !needs_a_first_cluster(store, &namespace).await? {
                provide(store, &namespace).await?;
                open.remove(&namespace);
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        feed.wait().await;
    }
}

async fn needs_a_first_cluster(store: &Store, namespace: &str) -> Result<bool> {
    let (mut view, page) =
        (store.view().await?, Page { namespace: Some(namespace), after: ("", ""), limit: 1 });
    Ok(view.list(Kind::Cluster, page).await?.is_empty()
        && view.get(Kind::Bundle, namespace, AGENT_BUNDLE).await?.is_none())
}

async fn provide(store: &Store, namespace: &str) -> Result<()> {
    let mut transaction = store.begin().await?;
    let (old, is_another) = match transaction.get(Kind::Bundle, namespace, AGENT_BUNDLE).await? {
        Some(record) => {
            (Some(transaction.whole(&record).await?), Owner::of(&record.labels()?) != Some(Owner::Upstream))
        }
        None => (None, false),
    };
    let features = Features { manages_agents: true, ..Features::default() };
    let admission =
        Admission { kind: Kind::Bundle, namespace, field_validation: "Ignore", old: old.as_ref(), features };
    let actor = Actor { name: "upstream:manageAgents".into(), ..Actor::default() };
    // Admission is what puts the chart in.
    let outcome = match admission.admit(old.clone().unwrap_or_else(pinnace_bundle::agent::first_bundle)) {
        _ if is_another => {
            Err(Rejection::conflict(Kind::Bundle, AGENT_BUNDLE, "another bundle has that name"))
        }
        Ok(admitted) if admitted.is_changed => {
            admission.keep(&mut transaction, &actor, AGENT_BUNDLE, admitted.object).await
        }
        outcome => outcome.map(drop),
    };
    match outcome {
        Ok(()) => {}
        Err(Rejection::Store(error)) => return Err(error),
        Err(why) => {
            let message =
                format!("agents are not upgraded here, since {AGENT_BUNDLE} cannot get their chart: {why}");
            tracing::warn!(namespace, "{message}");
            let event =
                Event::new(Kind::Bundle, (namespace, AGENT_BUNDLE), "AgentsUnmanaged", message).warning();
            transaction.put_events(&[event]).await?;
        }
    }
    transaction.commit().await
}
