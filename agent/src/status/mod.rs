//! `pinnace-agent status`. It reads the stored state and the live objects, so it needs neither the upstream nor a running agent.

mod draw;
pub mod live;
mod survey;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use pinnace_protocol::checkup::Checks;
use pinnace_protocol::{Bootstrap, Identity};
use pinnace_terminal::Output;
use serde::Serialize;

use self::live::Live;
use self::survey::Deployed;
use crate::Site;
use crate::cluster::{self, Api};
use crate::contact::Note;
use crate::lock::{Holder, Lock};
use crate::state::State;

const CLUSTER_DEADLINE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "In the agent's pod it needs no flags. It fails only if the cluster cannot be read.")]
pub struct Arguments {
    /// The agent's values. Without them, connecting is not tried
    #[arg(long, value_name = "FILE", env = "PINNACE_BOOTSTRAP")]
    bootstrap: Option<PathBuf>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    namespace: String,
    /// The pod or the process that runs it, if one does.
    agent: Option<String>,
    /// It could be asked itself. Otherwise all this is from what is stored.
    answers: bool,
    /// It runs, and has not noted a loss of contact.
    connected: bool,
    last_contact: Option<String>,
    /// There may have been a later one than is on record.
    last_contact_is_lower_bound: bool,
    /// The agent's own word on why it has none.
    failure: String,
    steps: Checks,
    /// None if the cluster cannot be read.
    deployments: Option<Vec<Deployed>>,
}

struct Stored {
    api: Api,
    state: State,
    holder: Option<Holder>,
    identity: Option<Identity>,
    contact: Note,
}

async fn read(site: &Site) -> Result<(Stored, String)> {
    let (api, _) = cluster::connect(site.kubeconfig.clone()).await?;
    let (version, state) = (api.version().await?, State::new(api.clone(), site.namespace.clone()));
    ensure!(!version.contains("pinnace"), crate::supervisor::NotACluster);
    let holder = Lock::new(api.clone(), &site.namespace, None).holder().await?;
    let (identity, contact) = (state.stored_identity().await?, state.contact().await?);
    Ok((Stored { api, state, holder, identity, contact }, format!("Kubernetes {version} answers")))
}

pub async fn run(Arguments { bootstrap, site, output }: Arguments) -> Result<()> {
    let mut report = Report { namespace: site.namespace.clone(), ..Report::default() };
    let stored = tokio::time::timeout(CLUSTER_DEADLINE, read(&site))
        .await
        .unwrap_or_else(|_| Err(anyhow!("its API server does not answer")));
    let stored = report.steps.note("cluster", stored.map_err(|error| format!("{error:#}")));
    if let Some(Stored { api, state, holder, contact, .. }) = &stored {
        let told = match holder {
            Some(holder) => live::ask(&holder.socket()).await,
            None => None,
        };
        let Live { contact: own, mut reports } = told.unwrap_or_default();
        let contact = own.as_ref().unwrap_or(contact);
        report.answers = own.is_some();
        report.connected = contact.is_connected && holder.is_some();
        let last = jiff::Timestamp::from_second(contact.last).ok().filter(|_| contact.last != 0);
        (report.last_contact, report.last_contact_is_lower_bound) = (
            last.map(pinnace_crds::format_time),
            contact.is_connected && !report.answers || contact.is_vague,
        );
        (report.agent, report.failure) = (holder.as_ref().map(Holder::to_string), contact.failure.clone());
        let mut deployments = Vec::new();
        for record in state.records().await? {
            let mut deployed = survey::survey(api, &record).await;
            reports.remove(&record.name).into_iter().for_each(|said| deployed.take_in(said));
            deployments.push(deployed);
        }
        for (name, said) in reports.into_iter().filter(|(_, said)| !said.removed) {
            let mut deployed = Deployed { name, ..Deployed::default() };
            deployed.take_in(said);
            deployments.push(deployed);
        }
        deployments.sort_by(|one, other| one.name.cmp(&other.name));
        report.deployments = Some(deployments);
    }
    if let Some(path) = bootstrap {
        let values = Bootstrap::load(&path, site.tls_mode)
            .map(|values| (values.clone(), format!("the upstream is {}", values.url)));
        if let Some(values) = report.steps.note("values", values.map_err(|error| error.to_string())) {
            report.steps.connect(&values, stored.as_ref().and_then(|stored| stored.identity.as_ref())).await;
        }
    }
    crate::print(&output.show(&report, draw::draw))?;
    ensure!(stored.is_some(), "the cluster cannot be read");
    Ok(())
}
