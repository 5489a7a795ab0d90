//! Starts the agent's parts, and hands each order from the upstream to its deployment.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use pinnace_crds::StringMap;
use pinnace_protocol::sync::{self, Claim, Event, Start, Sync};
use pinnace_protocol::{Backoff, Bootstrap, Desired, FleetCluster, Identity, Renewal, Upstream, report};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::cluster::watch::Watches;
use crate::cluster::{Api, namespace_ref, nodes};
use crate::contact::Contact;
use crate::context::Context;
use crate::decide::own::Installation;
use crate::decide::policy::OwnNamespace;
use crate::deployment::{Deployment, Instruction};
use crate::fleet::{self, FleetAgents};
use crate::lock::{Lock, Pod};
use crate::state::{Kept, Record, State, StateError};
use crate::trial::{self, Role};

/// How often the kept objects are looked for, so that those deleted by hand leave the status.
const KEPT_CHECK: Duration = Duration::from_secs(600);

pub struct Settings {
    pub bootstrap: Bootstrap,
    pub access: pinnace_render::Access,
    pub poll_wait: Duration,
    pub render_timeout: Duration,
    pub namespace: String,
    pub client_id: Option<String>,
    pub labels: StringMap,
    pub only_observes: bool,
    pub installation: Installation,
    pub pod: Option<Pod>,
    /// Whether the trial has been passed.
    pub is_ready: Arc<AtomicBool>,
    pub fleet_namespace: String,
    pub contact: Contact,
    /// For the metrics to read.
    pub status: watch::Sender<report::Status>,
}

/// What the cluster holds for the agent.
struct Stored {
    client_id: String,
    identity: Identity,
    is_new: bool,
    position: String,
    fleet_cluster: Option<FleetCluster>,
    records: Vec<Record>,
    kept: Kept,
}

#[derive(Debug, thiserror::Error)]
#[error("the kubeconfig points at a Pinnace upstream; give --kubeconfig for the cluster to look after")]
pub struct NotACluster;

struct Supervisor {
    context: Arc<Context>,
    deployments: HashMap<Arc<str>, watch::Sender<Instruction>>,
    tasks: JoinSet<()>,
}

/// `role` is told once repair is under way, which needs no upstream, or another pod has the lock.
pub async fn run(
    api: Api,
    state: State,
    settings: Settings,
    lock: &Lock,
    role: &watch::Sender<Role>,
) -> anyhow::Result<Infallible> {
    let stored = load_patiently(&api, &state, &settings, lock, role).await?;
    tokio::select! {
        error = lock.lost() => Err(error),
        outcome = act(api, state, settings, stored, role) => outcome,
    }
}

async fn act(
    api: Api,
    state: State,
    settings: Settings,
    stored: Stored,
    role: &watch::Sender<Role>,
) -> anyhow::Result<Infallible> {
    let Stored { client_id, identity, is_new, position, fleet_cluster, records, kept } = stored;
    let switched = Some(settings.fleet_namespace.clone()).filter(|_| !settings.only_observes);
    let context = Arc::new(Context {
        watches: Watches::new(api.clone(), &settings.namespace),
        fleet: FleetAgents::new(api.clone(), &settings.namespace, switched),
        only_observes: settings.only_observes,
        installation: settings.installation,
        pod: settings.pod,
        state_suspected: Default::default(),
        holdings: Default::default(),
        agent: settings.namespace,
        api,
        state,
        upstream: Upstream::new(&settings.bootstrap, &identity)?,
        access: settings.access,
        render_timeout: settings.render_timeout,
        render_turn: Default::default(),
        examinations: Default::default(),
        claims: Default::default(),
        claims_changed: Default::default(),
        exchange: Default::default(),
        schemas_changed: Default::default(),
        kept: kept.into(),
        status: settings.status,
    });
    let trust = identity.learnt.as_ref().map(|learnt| learnt.tag.clone()).unwrap_or_default();
    context.report_cluster(|cluster| {
        (cluster.namespace, cluster.trust) = (context.agent.clone(), trust);
        (cluster.version, cluster.upgradable) =
            (env!("CARGO_PKG_VERSION").into(), Some(context.installation.is_ok()));
        cluster.capabilities = pinnace_crds::Capability::names();
        cluster.upgrade_obstacle = context.installation.as_ref().err().copied().unwrap_or_default().into();
    });
    context.change_kept(|_| {}).await?;

    let fingerprint = identity.credential.digest().fingerprint();
    tracing::info!(
        client_id,
        fingerprint,
        deployments = records.len(),
        upstream = settings.bootstrap.url,
        "started"
    );
    let mut supervisor =
        Supervisor { context: context.clone(), deployments: HashMap::new(), tasks: JoinSet::new() };
    let own_role = if trial::is_upgrading(&records) { Role::Upgrading } else { Role::Acting };
    for record in records {
        supervisor.start(record.name.as_str().into(), Some(record), Instruction::Unknown);
    }
    role.send_replace(own_role);
    if fleet_cluster.is_some() {
        context.fleet.running_in(&settings.fleet_namespace).await;
    }
    let (nodes_known, first_nodes) = oneshot::channel();
    supervisor.tasks.spawn(report_nodes(context.clone(), nodes_known));
    supervisor.tasks.spawn(settings.contact.keep_stored(context.state.clone()));
    supervisor.tasks.spawn(check_kept(context.clone()));
    supervisor.tasks.spawn(context.state.clone().guard(context.state_suspected.clone()));
    let _ = tokio::time::timeout(Duration::from_secs(10), first_nodes).await;

    let claim = Claim { client_id, labels: settings.labels, fleet_cluster };
    let state = if is_new { sync::State::Enrolling } else { sync::State::Polling { etag: None } };
    let start = Start { state, identity, position, polls: pinnace_protocol::FIRST_POLL..=settings.poll_wait };
    supervisor
        .follow(Sync::new(context.upstream.clone(), claim, context.state.clone(), start), settings.contact)
        .await
}

/// A site's agent often starts before its API server does.
async fn load_patiently(
    api: &Api,
    state: &State,
    settings: &Settings,
    lock: &Lock,
    role: &watch::Sender<Role>,
) -> anyhow::Result<Stored> {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
    loop {
        match load(api, state, settings, lock, role).await {
            Ok(stored) => return Ok(stored),
            Err(error)
                if matches!(error.downcast_ref(), Some(StateError::TooNew(_)))
                    || error.is::<NotACluster>() =>
            {
                return Err(error);
            }
            Err(error) => tracing::error!("cannot start yet: {error:#}"),
        }
        tokio::time::sleep(backoff.delay()).await;
    }
}

async fn load(
    api: &Api,
    state: &State,
    settings: &Settings,
    lock: &Lock,
    role: &watch::Sender<Role>,
) -> anyhow::Result<Stored> {
    ensure!(!api.version().await?.contains("pinnace"), NotACluster);
    api.ensure_namespace(OwnNamespace { name: &settings.namespace, deployment: "" }).await?;
    let client_id = match &settings.client_id {
        Some(id) => id.clone(),
        None => {
            let namespace = api.get(&namespace_ref("kube-system")).await?.unwrap_or_default();
            namespace["metadata"]["uid"]
                .as_str()
                .context("the cluster has no namespace kube-system; give --client-id")?
                .into()
        }
    };
    while !settings.is_ready.load(Ordering::Relaxed)
        && trial::must_defer(api, state, settings.pod.as_ref()).await?
    {
        role.send_if_modified(|role| std::mem::replace(role, Role::StandingBy) != Role::StandingBy);
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    lock.acquire(|| _ = role.send_replace(Role::StandingBy)).await.context("cannot take the agent's lock")?;
    state.fence(lock);
    // These come first, so that nothing is written where a newer agent has been.
    let (records, position) = (state.records().await?, state.position().await?);
    if position.is_empty() && !records.is_empty() {
        tracing::warn!(
            "the agent has lost its position, so until the upstream's next answer it cannot tell if that was restored"
        );
    }
    let kept = Kept::load(state, !records.is_empty() || !position.is_empty()).await?;
    settings.contact.resume(state.contact().await?);
    let (identity, is_new) = state.identity().await?;
    if let Err(error) = state.sweep_all(&records).await {
        tracing::warn!("{error}");
    }
    let fleet_cluster = fleet::registered_as(api, &settings.fleet_namespace).await?;
    Ok(Stored { client_id, identity, is_new, position, fleet_cluster, records, kept })
}

impl Supervisor {
    async fn follow(mut self, mut sync: Sync<State>, contact: Contact) -> anyhow::Result<Infallible> {
        // Reporting starts after the first poll, since only that tells which deployments are orphans.
        let mut unreported = Some(self.context.status.subscribe());
        let mut is_connected = false;
        loop {
            let event = tokio::select! {
                event = sync.step() => event,
                error = crashed(&mut self.tasks) => bail!("a part of the agent has crashed: {error}"),
            };
            let was_connected = is_connected;
            match &event {
                Event::Desired { .. } | Event::Unchanged => {
                    is_connected = true;
                    contact.answered();
                }
                Event::Failed(error) => {
                    is_connected = false;
                    contact.failed(error);
                }
                _ => {}
            }
            if is_connected && !was_connected {
                tracing::info!("connected to the upstream");
            }
            match event {
                Event::Enrolled(enrolled) => {
                    tracing::info!(
                        namespace = enrolled.namespace,
                        cluster = enrolled.cluster,
                        fingerprint = sync.fingerprint(),
                        "enrolled"
                    );
                    enrolled.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                    self.context.status.send_modify(|status| status.resets += 1);
                }
                Event::Desired { desired, .. } => {
                    // The upstream takes no reports on deployments from a cluster that it holds after a restore.
                    if self.context.holdings.lock().expect(&desired) {
                        self.context.status.send_modify(|status| status.resets += 1);
                    }
                    self.context.report_holdings();
                    match desired.frozen.as_str() {
                        "" => self.dispatch(desired),
                        why => tracing::warn!("the upstream gives no orders for now: {why}"),
                    }
                    if let Some(status) = unreported.take() {
                        self.tasks.spawn(report::keep_reported(self.context.upstream.clone(), status));
                    }
                }
                Event::Unchanged => {}
                Event::Learnt(trust) => {
                    tracing::info!(trust, "learnt the upstream's CAs");
                    self.context.report_cluster(|cluster| cluster.trust = trust);
                }
                Event::Renewed(Renewal::Rotation) => tracing::info!("rotating the credential, as ordered"),
                Event::Renewed(Renewal::Clone) => tracing::warn!(
                    fingerprint = sync.fingerprint(),
                    "another box had this identity first, so this one asks for its own"
                ),
                Event::Superseded => {
                    tracing::warn!("another process has used this agent's credential");
                    self.context.status.send_modify(|status| status.resets += 1);
                }
                Event::ReportsLost => self.context.status.send_modify(|status| status.resets += 1),
                Event::Shortened(wait) => {
                    tracing::info!(
                        "an idle poll was cut or got no answer, so polls now last {} seconds",
                        wait.as_secs()
                    )
                }
                Event::Failed(error) => tracing::warn!("{error}"),
            }
        }
    }

    /// It does not yield, so no deployment acts before all know their part.
    fn dispatch(&mut self, desired: Desired) {
        self.context.claims.lock().expect(desired.clone());
        self.deployments.retain(|_, instruction| !instruction.is_closed());
        let mut instructions: HashMap<_, _> =
            self.deployments.keys().map(|name| (name.clone(), Instruction::Unmentioned)).collect();
        instructions.extend(
            desired
                .removals
                .into_iter()
                .map(|order| (order.name.as_str().into(), Instruction::Remove(order))),
        );
        instructions.extend(
            desired
                .deployments
                .into_iter()
                .map(|order| (order.name.as_str().into(), Instruction::Deploy(order))),
        );
        for (name, instruction) in instructions {
            match self.deployments.get(&name) {
                Some(sender) => drop(sender.send_if_modified(|current| {
                    std::mem::replace(current, instruction.clone()) != instruction
                })),
                None => self.start(name, None, instruction),
            }
        }
        self.context.claims_changed.send_replace(());
    }

    fn start(&mut self, name: Arc<str>, record: Option<Record>, instruction: Instruction) {
        let (sender, instructions) = watch::channel(instruction);
        self.tasks.spawn(Deployment::new(self.context.clone(), name.clone(), record, instructions).run());
        self.deployments.insert(name, sender);
    }
}

async fn crashed(tasks: &mut JoinSet<()>) -> tokio::task::JoinError {
    loop {
        match tasks.join_next().await {
            Some(Err(error)) => return error,
            Some(Ok(())) => {}
            None => std::future::pending().await,
        }
    }
}

async fn report_nodes(context: Arc<Context>, known: oneshot::Sender<()>) {
    let mut known = Some(known);
    nodes::follow(context.api.clone(), |nodes| {
        if let Some(nodes) = nodes {
            let named = |is_ready: bool| {
                nodes
                    .iter()
                    .filter(|(_, ready)| **ready == is_ready)
                    .map(|(name, _)| name.clone())
                    .collect::<Vec<_>>()
            };
            context.report_cluster(|cluster| {
                (cluster.ready_node_names, cluster.non_ready_node_names) = (named(true), named(false));
                cluster.ready_nodes = Some(cluster.ready_node_names.len() as i64);
                cluster.non_ready_nodes = Some(cluster.non_ready_node_names.len() as i64);
            });
        }
        known.take().map(|known| known.send(()));
    })
    .await;
}

async fn check_kept(context: Arc<Context>) {
    loop {
        let (entries, mut gone) = (context.kept.lock().await.entries().to_vec(), Vec::new());
        for (place, entry) in entries.into_iter().enumerate() {
            // Those that the status shows, the next in line, and the notice that the list is not whole.
            let is_due = place < 2 * pinnace_crds::MAX_LISTED || entry.bundle.is_empty();
            if is_due && matches!(context.api.get(&entry.object).await, Ok(None)) {
                gone.push(entry);
            }
        }
        if let Err(error) = context.change_kept(|kept| kept.retain(|entry| !gone.contains(entry))).await {
            tracing::warn!("{error}");
        }
        tokio::time::sleep(KEPT_CHECK).await;
    }
}
