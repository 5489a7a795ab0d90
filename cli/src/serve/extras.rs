//! The parts of the upstream that are off by default.

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use pinnace_control::{persist, persist_if};
use pinnace_crds::support::Features;
use pinnace_sources::mirror::Mirror;
use pinnace_store::Store;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Upgrade the agents, through the Bundle pinnace-agent of each namespace
    #[arg(long, env = "PINNACE_MANAGE_AGENTS")]
    manage_agents: bool,
    /// Run ImageScans, and push what they find to their GitRepos
    #[arg(long, env = "PINNACE_SCAN_IMAGES")]
    scan_images: bool,
    /// Follow Fleet's resources in this Kubernetes cluster, and write their status back
    #[arg(long, value_name = "FILE", env = "PINNACE_MIRROR_KUBECONFIG")]
    mirror_kubeconfig: Option<PathBuf>,
    /// The same, in the cluster that this pod runs in
    #[arg(long, conflicts_with = "mirror_kubeconfig", env = "PINNACE_MIRROR_IN_CLUSTER")]
    mirror_in_cluster: bool,
    /// The most writes that this cluster gets in a second
    #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u32).range(1..=10_000), env = "PINNACE_MIRROR_RATE")]
    mirror_rate: u32,
}

impl Flags {
    pub fn features(&self) -> Features {
        Features {
            manages_agents: self.manage_agents,
            scans_images: self.scan_images,
            mirrors: self.mirror_kubeconfig.is_some() || self.mirror_in_cluster,
        }
    }

    pub async fn mirror(&self) -> Result<Option<Mirror>> {
        if !self.features().mirrors {
            return Ok(None);
        }
        let mirror = Mirror::open(self.mirror_kubeconfig.as_deref(), self.mirror_rate, self.features()).await;
        mirror.map(Some).map_err(|why| anyhow!("cannot follow the management cluster: {why}"))
    }
}

/// All that the leader follows outside its store.
pub async fn run_sources(
    store: &Store,
    settings: &pinnace_sources::Settings,
    mirror: Option<&Mirror>,
) -> Infallible {
    let follow_mirror = async {
        match mirror {
            Some(mirror) => persist("mirror", || mirror.run(store)).await,
            None => {
                // It may have been on before.
                let _ = store.note_mirror_trouble("").await;
                std::future::pending().await
            }
        }
    };
    let repos = persist("sources", || pinnace_sources::run(store, settings));
    let scans = persist_if(settings.scans_images, "scans", || pinnace_sources::scans::run(store, settings));
    tokio::join!(repos, scans, follow_mirror).0
}
