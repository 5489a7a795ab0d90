//! `pinnace-agent`: enrols, syncs, applies, watches, repairs and reports.

mod cluster;
mod contact;
mod context;
mod decide;
mod deployment;
mod fleet;
mod health;
mod lock;
mod memory;
mod state;
mod status;
mod supervisor;
mod trial;
mod turns;

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use pinnace_crds::{duration, labels, names};
use pinnace_protocol::{Bootstrap, TlsMode, parse_wait};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::contact::Contact;
use crate::lock::Lock;
use crate::state::State;
use crate::trial::{Role, Trial};

const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

/// Keeps one Kubernetes cluster at the state that a Pinnace upstream declares for it.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The values that `pinnace token create` printed
    #[arg(long, value_name = "FILE", required = true, env = "PINNACE_BOOTSTRAP")]
    bootstrap: Option<PathBuf>,
    #[command(flatten)]
    site: Site,
    /// The ID to enrol with [default: the UID of the namespace kube-system]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new(), env = "PINNACE_CLIENT_ID")]
    client_id: Option<String>,
    /// A label for the Cluster, if enrolment creates it; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',', env = "PINNACE_LABEL")]
    labels: Vec<(String, String)>,
    /// The longest that a poll may be held. The agent finds out by itself how long the path allows
    #[arg(long, value_name = "DURATION", default_value = "4m58s", value_parser = parse_wait, env = "PINNACE_POLL_WAIT")]
    poll_wait: Duration,
    /// Change nothing but the agent's own state, and report what would change
    #[arg(long, env = "PINNACE_OBSERVE")]
    observe: bool,
    /// Where Fleet's agent is, on a cluster that moves in from Fleet
    #[arg(long, value_name = "NAMESPACE", default_value = "cattle-fleet-system", value_parser = parse_namespace, env = "PINNACE_FLEET_NAMESPACE")]
    fleet_namespace: String,
    /// The pod that the agent runs in, so that a successor can tell when it is gone
    #[arg(long, value_name = "NAMESPACE/NAME/UID", env = "PINNACE_POD")]
    pod: Option<lock::Pod>,
    /// The Helm release that the agent was installed as. With it, the upstream can upgrade the agent
    #[arg(long, value_name = "NAME", requires = "pod", env = "PINNACE_RELEASE")]
    release: Option<String>,
    /// How long Helm and Kustomize may take over one bundle
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse, env = "PINNACE_RENDER_TIMEOUT")]
    render_timeout: Duration,
    /// The memory that the agent and its tools keep to, or less if its cgroup has less. A bundle that needs more is set aside
    #[arg(long, value_name = "SIZE", default_value = "320Mi", value_parser = memory::parse_size, env = "PINNACE_MEMORY_LIMIT")]
    memory_limit: usize,
    /// Serve /healthz and /readyz over plain HTTP here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS", env = "PINNACE_HEALTH_LISTEN")]
    health_listen: Option<SocketAddr>,
    /// Serve Prometheus's /metrics there too
    #[arg(long, requires = "health_listen", env = "PINNACE_METRICS")]
    metrics: bool,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "PINNACE_LOG_FORMAT")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "PINNACE_LOG_LEVEL")]
    log_level: LevelFilter,
}

#[derive(clap::Args)]
struct Site {
    /// The cluster to look after [default: $KUBECONFIG, ~/.kube/config, or the pod's own cluster]
    #[arg(long, value_name = "FILE", env = "PINNACE_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// Where the agent keeps its credential and its state
    #[arg(long, short, default_value = "pinnace-system", value_parser = parse_namespace, env = "PINNACE_NAMESPACE")]
    namespace: String,
    /// Whom to trust for the upstream: strict, or system-store [default: the values' agentTLSMode, or strict]
    #[arg(long, value_name = "MODE", env = "PINNACE_TLS_MODE")]
    tls_mode: Option<TlsMode>,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is deployed here, when the last contact was, and which step of connecting fails. It changes nothing
    Status(status::Arguments),
    /// Exit with 0 if the agent in this pod has become ready. It is for the chart's probe
    Ready,
    /// Print the script that makes a shell complete this program's arguments
    Completion {
        /// The shell that is to read it
        shell: pinnace_terminal::Shell,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn parse_namespace(name: &str) -> Result<String, &'static str> {
    names::is_dns_label(name)
        .then(|| name.into())
        .ok_or("a namespace is at most 63 lowercase letters, digits and inner dashes")
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    let lines = match arguments.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Libraries stay silent: we report their errors ourselves, and their own lines can quote objects.
    tracing_subscriber::registry()
        .with(lines.with_filter(Targets::new().with_target("pinnace", arguments.log_level)))
        .init();
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(run(arguments));
        // A render under way is not waited for.
        runtime.shutdown_background();
        outcome
    });
    match outcome.unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn print(text: &str) -> anyhow::Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot write to standard output")
}

async fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    match arguments.command.take() {
        Some(Command::Status(arguments)) => status::run(arguments).await,
        Some(Command::Completion { shell }) => {
            print(&pinnace_terminal::completion(shell, Arguments::command()))
        }
        Some(Command::Ready) => {
            trial::ready_file().exists().then_some(()).context("the agent is not ready yet")
        }
        None => look_after(arguments).await,
    }
}

async fn look_after(arguments: Arguments) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // It would find no lock there, and so be ready to replace the agent that has the cluster's identity.
    let is_astray = arguments.pod.as_ref().is_some_and(|pod| pod.namespace != arguments.site.namespace);
    anyhow::ensure!(
        arguments.release.is_none() || !is_astray,
        "with --release, --namespace must be the pod's own"
    );
    tokio::spawn(memory::give_back());
    pinnace_render::memory::set_limit(memory::limit(arguments.memory_limit));
    let bootstrap = Bootstrap::load(&arguments.bootstrap.unwrap_or_default(), arguments.site.tls_mode)?;
    let (api, access) = cluster::connect(arguments.site.kubeconfig).await?;
    pinnace_render::sweep_scratch();
    let is_ready = Arc::new(AtomicBool::new(false));
    let (contact, status) = (Contact::default(), tokio::sync::watch::Sender::default());
    pinnace_metrics::agent::start();
    if let Some(address) = arguments.health_listen {
        let metrics = arguments.metrics.then(|| status.subscribe());
        health::start(address, arguments.pod.is_some(), is_ready.clone(), metrics)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
    }
    let lock = Lock::new(api.clone(), &arguments.site.namespace, arguments.pod.clone());
    tokio::spawn(status::live::tell(lock.own.socket(), contact.clone(), status.subscribe()));
    let state = State::new(api.clone(), arguments.site.namespace.clone());
    let has_helm = pinnace_render::tool::Tool::new("helm").is_ok();
    let installation = decide::own::installation(arguments.release, arguments.observe, has_helm);
    let role = tokio::sync::watch::Sender::new(Role::Starting);
    let trial = Trial {
        api: api.clone(),
        state: state.clone(),
        bootstrap: bootstrap.clone(),
        access: access.clone(),
        installation: installation.clone(),
        pod: arguments.pod.clone(),
        render_timeout: arguments.render_timeout,
    };
    tokio::spawn(trial.run(role.subscribe(), is_ready.clone()));
    let settings = supervisor::Settings {
        installation,
        pod: arguments.pod,
        is_ready,
        contact: contact.clone(),
        status,
        poll_wait: arguments.poll_wait,
        only_observes: arguments.observe,
        fleet_namespace: arguments.fleet_namespace,
        bootstrap,
        access,
        render_timeout: arguments.render_timeout,
        namespace: arguments.site.namespace,
        client_id: arguments.client_id,
        labels: arguments.labels.into_iter().collect(),
    };
    // Every step is recorded before it is taken, so there is no work that must finish first.
    tokio::select! {
        Err(error) = supervisor::run(api, state.clone(), settings, &lock, &role) => return Err(error),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let _ = tokio::time::timeout(RELEASE_DEADLINE, contact.part(&state)).await;
    let _ = tokio::time::timeout(RELEASE_DEADLINE, lock.release()).await;
    tracing::info!("stopped; the workloads stay as they are");
    Ok(())
}
