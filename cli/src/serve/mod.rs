//! `pinnace serve`: opens the store, and starts the upstream's parts around it.

mod address;
mod database;
mod extras;
mod health;
pub mod kubeconfig;
mod metrics;
mod tls;

use std::io::IsTerminal;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use clap::ValueEnum;
use ipnet::IpNet;
use pinnace_admin::Metrics;
use pinnace_authority::Authority;
use pinnace_control::{Drift, RemovalLimit};
use pinnace_crds::duration;
use pinnace_listener::Door;
use pinnace_overview::Observer;
use pinnace_protocol::{Credential, MAX_WAIT};
use pinnace_store::Store;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::address::PublicUrl;
use self::database::Database;
use self::kubeconfig::Kubeconfig;
use self::tls::Tls;
use crate::key::KeyFlag;

/// The name of the stored key that signs logins to the web page.
const TICKET_KEY: &str = "tickets";
/// How long requests in flight get to finish.
const DRAIN: Duration = Duration::from_secs(5);
/// For each listener: the connections that may be open without having shown a credential.
const MAX_STRANGERS: usize = 8192;
/// A stranger's turn may take 3 seconds, and an agent waits for less than 30.
const WAITING_FOR_EACH_STRANGER: usize = 3;
/// Kept from the agents, for the database and the admins.
const SPARE_DESCRIPTORS: usize = 128;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for admin.kubeconfig and, without --database-url, the database and its key. It is made if it is missing
    #[arg(long, value_name = "DIR", required_unless_present = "agents_only", env = "PINNACE_DATA")]
    data: Option<PathBuf>,
    /// A PostgreSQL database, which any number of replicas may share: postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, value_name = "URL", env = "PINNACE_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    #[command(flatten)]
    key: KeyFlag,
    /// An age public key to encrypt backups to, where `pinnace backup` names none; may be repeated
    #[arg(
        long = "backup-recipient",
        value_name = "KEY",
        value_delimiter = ',',
        env = "PINNACE_BACKUP_RECIPIENT"
    )]
    backup_recipients: Vec<String>,
    /// Serve agents alone. Another replica must serve admins and run the controllers
    #[arg(long, requires = "database_url", env = "PINNACE_AGENTS_ONLY")]
    agents_only: bool,
    /// Where to listen for agents
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443", env = "PINNACE_LISTEN")]
    listen: SocketAddr,
    /// Where to listen for kubectl and the pinnace command
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8444", env = "PINNACE_ADMIN_LISTEN")]
    admin_listen: SocketAddr,
    /// Also serve /metrics here, over plain HTTP and without a login, such as 127.0.0.1:9444
    #[arg(long, value_name = "ADDRESS", env = "PINNACE_METRICS_LISTEN")]
    metrics_listen: Option<SocketAddr>,
    /// Add a series for each cluster to the metrics
    #[arg(long, env = "PINNACE_METRICS_PER_CLUSTER")]
    metrics_per_cluster: bool,
    /// The https:// URL at which agents reach --listen [default: this host's primary address]
    #[arg(long, value_name = "PUBLIC_URL", env = "PINNACE_URL")]
    url: Option<PublicUrl>,
    /// A proxy whose X-Forwarded-For names the caller, as an address or a CIDR; may be repeated
    #[arg(long = "trusted-proxy", value_name = "CIDR", value_parser = parse_network, value_delimiter = ',', env = "PINNACE_TRUSTED_PROXY")]
    trusted_proxies: Vec<IpNet>,
    /// How many requests may wait for approval, for each token
    #[arg(long, value_name = "N", default_value = "1000", env = "PINNACE_MAX_PENDING")]
    max_pending: u32,
    /// How long a request waits for approval. An agent that still asks makes it anew
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_period, env = "PINNACE_PENDING_TTL")]
    pending_ttl: Duration,
    /// How many agents' requests may wait for the database. Further ones are told to come back later
    #[arg(long, value_name = "N", default_value = "8192", value_parser = clap::value_parser!(u32).range(1..), env = "PINNACE_MAX_QUEUE")]
    max_queue: u32,
    /// What agents do about drift where a bundle does not say
    #[arg(long, value_name = "MODE", default_value = "correct", env = "PINNACE_DRIFT")]
    drift: DriftMode,
    /// How many clusters the removals of one namespace may reach within --removal-window. Further ones wait for approval
    #[arg(long, value_name = "N", default_value = "25", env = "PINNACE_REMOVAL_LIMIT")]
    removal_limit: u32,
    /// How long a removal counts against --removal-limit
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_period, env = "PINNACE_REMOVAL_WINDOW")]
    removal_window: Duration,
    /// How often to look for content that nothing needs. What is found twice is deleted
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_period, env = "PINNACE_COLLECT_INTERVAL")]
    collect_interval: Duration,
    /// How long the audit log keeps an entry, or 0 for ever
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = duration::parse_with_days, env = "PINNACE_AUDIT_RETENTION")]
    audit_retention: Duration,
    /// Let a GitRepo name a repository on this machine
    #[arg(long, env = "PINNACE_ALLOW_LOCAL_REPOS")]
    allow_local_repos: bool,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "PINNACE_LOG_FORMAT")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "PINNACE_LOG_LEVEL")]
    log_level: LevelFilter,
    #[command(flatten)]
    extras: extras::Flags,
    #[command(flatten)]
    tls: tls::Flags,
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let single = || text.parse::<std::net::IpAddr>().map(IpNet::from);
    text.parse().or_else(|_| single()).map_err(|_| "write it like 192.0.2.7 or 192.0.2.0/24")
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = duration::parse(text).map_err(|error| error.to_string())?;
    (period >= Duration::from_secs(5)).then_some(period).ok_or("it must be at least 5s".into())
}

#[derive(Clone, Copy, ValueEnum)]
enum DriftMode {
    Correct,
    Report,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn main(arguments: Arguments) -> ExitCode {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    let lines = match arguments.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines.with_filter(Targets::new().with_target("pinnace", arguments.log_level)))
        .init();
    run(arguments)
        .await
        .inspect_err(|error| tracing::error!("{error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(arguments: Arguments) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let data = arguments.data.as_deref().filter(|_| !arguments.agents_only);
    let features = arguments.extras.features();
    let mirror = if arguments.agents_only { None } else { arguments.extras.mirror().await? };
    let backup_recipients =
        crate::backup::parse_recipients("--backup-recipient", &arguments.backup_recipients)?;
    let database = Database::claim(data, arguments.database_url.as_deref())?;
    // Each agent holds a connection, and the usual soft limit is 1,024.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let descriptors = limit.maximum.and_then(|most| usize::try_from(most).ok()).unwrap_or(usize::MAX);

    let bind = |address: SocketAddr, flag: &str| {
        pinnace_listener::bind(address).with_context(|| format!("cannot listen on {address} ({flag})"))
    };
    // Agents get threads of their own. In line behind thousands of them, each query would wait for seconds, and hold
    // the database's lock meanwhile. The threads end with the process.
    let crowd = ManuallyDrop::new(pinnace_listener::runtime().context("cannot start threads")?);
    let among_agents = crowd.enter();
    let agents = bind(arguments.listen, "--listen")?;
    let agent_address = agents.local_addr()?;
    // Strangers on both listeners together take at most half of the descriptors, besides those that wait their turn.
    let max_strangers = MAX_STRANGERS.min(descriptors / 4);
    let room = descriptors - SPARE_DESCRIPTORS.min(descriptors / 4);
    let agents = Door::open(agents, room, WAITING_FOR_EACH_STRANGER * max_strangers);
    drop(among_agents);
    let admins = data.map(|_| bind(arguments.admin_listen, "--admin-listen")).transpose()?;
    let scrapes = metrics::bind(arguments.metrics_listen).await?;
    let url = arguments.url.unwrap_or_else(|| PublicUrl::of_listener(agent_address));
    let admin_url =
        PublicUrl::local(admins.as_ref().map_or(Ok(arguments.admin_listen), TcpListener::local_addr)?);

    let store = database.open(&arguments.key).await?;
    let tls_mode = arguments.tls.agent_tls_mode;
    let tls = Tls::start(&store, arguments.tls, &url.host, &admin_url.host).await?;
    let kubeconfig = match data {
        Some(data) => {
            Some(Kubeconfig::load(&store, data.join(kubeconfig::FILE), admin_url.text.clone()).await?)
        }
        None => None,
    };
    let write_kubeconfig =
        |authority: &Authority| kubeconfig.iter().try_for_each(|file| file.write(&authority.roots()));
    let first = tls.authority.borrow().clone();
    write_kubeconfig(&first)?;
    let (trust, announced) = (watch::Sender::new(first.trust()), watch::Sender::new(first.trust().into()));

    let ((stop, stopping), hang_ups) = (watch::channel(false), watch::Sender::new(()));
    tokio::spawn(health::hang_up_while_cut_off(store.clone(), hang_ups.clone()));
    let serve = |door, tls, router: Router| {
        let settings = pinnace_listener::Settings {
            tls,
            trusted_proxies: arguments.trusted_proxies.clone(),
            max_strangers,
            // Longer than any poll, so only a peer that has vanished is ever pinged.
            max_silence: MAX_WAIT + Duration::from_secs(60),
            hang_ups: hang_ups.clone(),
        };
        pinnace_listener::serve(door, settings, health::probes(&store).merge(router), stopping.clone())
    };
    let settings = pinnace_registration::Settings {
        max_pending: arguments.max_pending.into(),
        pending_ttl: arguments.pending_ttl,
        max_queue: arguments.max_queue,
    };
    let registration =
        pinnace_registration::start(store.clone(), settings, announced.subscribe(), stopping.clone()).await?;
    let public = pinnace_sources::webhooks(store.clone()).merge(registration);
    let mut listeners = vec![crowd.spawn(serve(agents, tls.for_agents, public))];
    tracing::info!(url = url.text, listen = %agent_address, "agents connect to {}", url.text);
    let observer = data.map(|_| Observer::new(store.clone()));
    let metrics = Metrics { observer: observer.clone(), per_cluster: arguments.metrics_per_cluster };
    tokio::spawn(metrics::serve(scrapes, metrics.clone()));
    if let Some(((admins, kubeconfig), observer)) = admins.zip(kubeconfig.as_ref()).zip(observer) {
        let keys = pinnace_admin::Keys {
            root: kubeconfig.token.digest(),
            tickets: Credential::new(store.key_or(TICKET_KEY, Credential::generate().reveal()).await?),
            backup_recipients,
        };
        let admin = pinnace_admin::router(store.clone(), observer, metrics, features, keys, stopping.clone());
        listeners.push(tokio::spawn(serve(Door::open(admins, usize::MAX, 1), tls.for_admins, admin)));
        let path = std::path::absolute(&kubeconfig.path)?;
        if store.view().await?.is_revoked(kubeconfig.token.digest()).await? {
            tracing::info!(
                url = admin_url.text,
                "manage it with a named credential: the token in {} is revoked",
                path.display()
            );
        } else {
            tracing::info!(url = admin_url.text, "manage it with: export KUBECONFIG={}", path.display());
        }
    }

    let drift = match arguments.drift {
        DriftMode::Correct => Drift::Correct,
        DriftMode::Report => Drift::Report,
    };
    let settings = pinnace_control::Settings {
        drift,
        removal_limit: RemovalLimit {
            clusters: arguments.removal_limit as usize,
            window: arguments.removal_window,
        },
        manages_agents: features.manages_agents,
        collect_interval: arguments.collect_interval,
        audit_retention: arguments.audit_retention,
        url: url.text,
        trust: trust.subscribe(),
        tls_mode,
    };
    let scratch = data.map(crate::folder::fresh_scratch).transpose()?.unwrap_or_default();
    let sources = pinnace_sources::Settings {
        scratch,
        allows_local: arguments.allow_local_repos,
        scans_images: features.scans_images,
    };
    let sources = async |store: &Store| extras::run_sources(store, &sources, mirror.as_ref()).await;
    let mut authority = tls.authority;
    let follow_authority = async {
        while authority.changed().await.is_ok() {
            let authority = authority.borrow_and_update();
            trust.send_replace(authority.trust());
            announced.send_replace(authority.trust().into());
            write_kubeconfig(&authority).unwrap_or_else(|error| tracing::error!("{error:#}"));
        }
    };
    tokio::select! {
        () = follow_authority => {}
        () = pinnace_control::run(&store, &settings, sources), if !arguments.agents_only => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    stop.send_replace(true);
    let drained = async {
        for listener in listeners {
            let _ = listener.await;
        }
        store.close().await;
    };
    let _ = tokio::time::timeout(DRAIN, drained).await;
    tracing::info!("stopped");
    Ok(())
}
