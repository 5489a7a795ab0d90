//! Who gets what: placement, rollouts, status rollups, and what runs out with time.
//!
//! [`fleet::Fleet`] holds the fleet in memory and turns each batch of changes into writes, without
//! I/O. This file only carries batches in and writes out. The crate is internal and offers no stable API.

mod agent_bundles;
mod collect;
mod contents;
mod events;
mod fleet;
mod history;
mod index;
mod placement;
mod promotion;
mod removals;
mod rollout;
mod rollup;
mod sweep;
mod tally;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use pinnace_crds::{Bundle, BundleSpec, Digest, GitRepoStatus, Kind};
use pinnace_metrics::upstream::{CONTROLLER_FAILURES, LEADER, STEP};
use pinnace_protocol::{TlsMode, Trust};
use pinnace_store::{Actor, Error, Interest, Result, Revision, Store, Transaction, Verb, Writes, now};
use tokio::sync::watch;

use crate::collect::Collector;
use crate::contents::ContentReader;
use crate::fleet::{Effects, Fleet, Id, Input};
pub use crate::removals::RemovalLimit;

const REMOVALS_KEY: &str = "recent-removals";

/// How long a watch may be away and still resume.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(3600);

/// After a step, changes gather for this many times as long as it took, so that a busy fleet gets fewer and larger ones.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(100);

/// What agents do about drift where a bundle does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drift {
    Correct,
    Report,
}

pub struct Settings {
    pub drift: Drift,
    pub removal_limit: RemovalLimit,
    pub manages_agents: bool,
    /// Content goes when it is found unused twice, this far apart.
    pub collect_interval: Duration,
    /// How long the audit log keeps an entry. Zero is for ever.
    pub audit_retention: Duration,
    /// Where agents find the upstream.
    pub url: String,
    /// The CAs that they should trust.
    pub trust: watch::Receiver<Trust>,
    pub tls_mode: Option<TlsMode>,
}

/// Runs the controllers whenever this process leads, for ever, and `sources` with the leader's store beside them.
pub async fn run(store: &Store, settings: &Settings, sources: impl AsyncFn(&Store) -> Infallible) {
    persist("leader", || async {
        let lead = store.lead().await?;
        if store.is_shared() {
            tracing::info!("this replica leads: it runs the controllers");
        }
        let store = &lead.store;
        LEADER.set([], 1);
        let controllers = async {
            tokio::join!(
                persist("placement", || place(store, settings)),
                sources(store),
                persist_if(settings.manages_agents, "agents", || agent_bundles::run(store)),
                persist("tokens", || tokens::run(store, settings)),
                persist("sweep", || sweep::run(store)),
                persist("compaction", || compact(store, settings.audit_retention)),
            )
        };
        let lost = tokio::select! {
            lost = lead.keep() => lost,
            (never, ..) = controllers => match never {},
        };
        LEADER.set([], 0);
        lost
    })
    .await;
}

/// After a failure a controller's memory may be ahead of the store, so it starts over from the store.
pub async fn persist<F: Future<Output = Result<Infallible>>>(
    controller: &str,
    start: impl Fn() -> F,
) -> Infallible {
    CONTROLLER_FAILURES.add([controller], 0);
    loop {
        let Err(error) = start().await;
        CONTROLLER_FAILURES.add([controller], 1);
        tracing::error!(controller, "starting over: {error}");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// The same for one that may be switched off.
pub async fn persist_if<F: Future<Output = Result<Infallible>>>(
    is_on: bool,
    controller: &str,
    start: impl Fn() -> F,
) -> Infallible {
    if is_on { persist(controller, start).await } else { std::future::pending().await }
}

async fn place(store: &Store, settings: &Settings) -> Result<Infallible> {
    loop {
        place_from_snapshot(store, settings).await?;
    }
}

/// Returns when the fleet needs a new snapshot.
async fn place_from_snapshot(store: &Store, settings: &Settings) -> Result<()> {
    use Kind::{BundleNamespaceMapping, Cluster, ClusterGroup, GitRepo, Namespace};
    let interest = Interest {
        kinds: vec![Kind::Bundle, BundleNamespaceMapping, Cluster, ClusterGroup, GitRepo, Namespace],
        objects: Writes::Orders,
        deployments: Writes::Reports,
        agents: Writes::Reports,
        instructions: Some(Kind::Bundle),
    };
    let mut feed = store.feed(0, interest);
    let recent =
        store.view().await?.key(REMOVALS_KEY).await?.and_then(|json| serde_json::from_str(&json).ok());
    let mut fleet = Fleet::new(settings.drift, settings.removal_limit, recent.unwrap_or_default());
    let (mut collector, mut collected) = (Collector::default(), Instant::now());
    loop {
        let (changes, started) = (feed.read().await?, Instant::now());
        if fleet.must_start_over(&changes) {
            return Ok(());
        }
        let (seen, mut definitions) = (changes.revision, HashMap::new());
        for digest in Input::definitions_for(&changes, fleet.is_loading()) {
            definitions.extend(read_definition(store, digest).await?.map(|spec| (digest, spec)));
        }
        let reader = ContentReader::default();
        let contents = reader.contents(store);
        // A step over a large fleet would stall the requests that share its thread.
        let step = move || {
            let effects = fleet
                .step(Input { definitions, contents, ..Input::decode(changes, fleet.is_loading()) }, now());
            (fleet, effects)
        };
        let effects;
        (fleet, effects) = tokio::task::spawn_blocking(step).await.map_err(|_| Error::Corrupt("fleet"))?;
        reader.finish()?;
        let rest = (started.elapsed() * REST_FACTOR).min(LONGEST_REST);
        if !effects.is_empty() {
            write(store.begin().await?, effects, seen).await?;
            STEP.observe(started.elapsed());
        }
        if collected.elapsed() >= settings.collect_interval {
            collector.pass(store, &mut fleet).await?;
            collected = Instant::now();
        }
        tokio::time::sleep(rest).await;
        if !fleet.has_backlog() {
            let alarm = fleet
                .next_alarm()
                .map(|at| Duration::from_secs(at.saturating_sub(now()).try_into().unwrap_or(0)));
            let collection = settings.collect_interval.saturating_sub(collected.elapsed());
            let _ =
                tokio::time::timeout(alarm.map_or(collection, |alarm| alarm.min(collection)), feed.wait())
                    .await;
        }
    }
}

/// None if it was collected or is damaged, which must hold up no other bundle.
async fn read_definition(store: &Store, digest: Digest) -> Result<Option<BundleSpec>> {
    match store.view().await?.blob_if_kept(digest).await {
        Err(error @ (Error::Corrupt(_) | Error::Unreadable(_))) => {
            tracing::error!(definition = %digest, "{error}");
            Ok(None)
        }
        json => Ok(json?.and_then(|json| serde_json::from_slice(&json).ok())),
    }
}

/// `seen` is the revision that the step went by.
async fn write(mut transaction: Transaction, effects: Effects, seen: Revision) -> Result<()> {
    transaction.put_blobs(effects.blobs).await?;
    transaction.forget_deployments(&effects.forgotten).await?;
    transaction.place(&Vec::from_iter(effects.placed.into_values())).await?;
    transaction.put_statuses(&effects.statuses).await?;
    transaction.put_events(&effects.events).await?;
    for (Id { namespace, name }, rollup) in effects.repos {
        // A rollup of the commit before must not pass for one of the newest. The next step has that.
        let edit = |status: &mut GitRepoStatus, now: &str| {
            if status.bundles_revision <= seen {
                rollup.write(status, now);
            }
        };
        transaction.edit_repo_status(&namespace, &name, edit).await?;
    }
    for (Id { namespace, name }, uid, generation) in effects.ended {
        let Some(record) = transaction.get(Kind::Bundle, &namespace, &name).await? else { continue };
        if record.uid == uid && record.decode::<Bundle>().is_ok_and(|it| it.metadata.generation == generation)
        {
            transaction.delete(&record).await?;
        }
    }
    for Id { namespace, name } in effects.obeyed {
        transaction.finish_instructions(Kind::Bundle, &namespace, &name, seen).await?;
    }
    for instruction in &effects.instructions {
        if let Verb::RollBack { from, to, reason, .. } = &instruction.verb {
            let actor = Actor { name: "upstream:autoRollback".into(), ..Actor::default() };
            let (id, detail) = (
                (&*instruction.namespace, &*instruction.name),
                format!("from version {from} to {to}: {reason}"),
            );
            transaction.audit(actor.did("rollback", Kind::Bundle.name(), id, detail));
        }
        transaction.instruct(instruction).await?;
    }
    if let Some(json) = effects.recent_removals {
        transaction.put_key(REMOVALS_KEY, &json).await?;
    }
    transaction.commit().await
}

async fn compact(store: &Store, audit_retention: Duration) -> Result<Infallible> {
    loop {
        tokio::time::sleep(TOMBSTONE_LIFE / 4).await;
        let mut transaction = store.begin().await?;
        transaction.compact(now().saturating_sub_unsigned(TOMBSTONE_LIFE.as_secs())).await?;
        transaction.expire_events().await?;
        if !audit_retention.is_zero() {
            transaction.expire_audit_log(now().saturating_sub_unsigned(audit_retention.as_secs())).await?;
        }
        transaction.commit().await?;
    }
}
