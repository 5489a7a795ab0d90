//! `pinnace status`.

mod detail;
mod fleet;
pub mod parts;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use http::StatusCode;
use pinnace_overview::{BundleReport, ClusterList, ClusterReport, FleetStatus, Health};
use pinnace_terminal::{Output, plain};
use serde::Serialize;

use crate::client::{Client, Connection, encode, may_be_restarting, refusal_code, route};

/// The least time between two looks.
const PACE: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(
    after_help = "--cause, --health, --search and -l list the clusters that match: of the fleet, or of the given bundle."
)]
pub struct Arguments {
    /// A bundle, or a cluster by its name or display name. The kind may be left out
    #[arg(value_name = "KIND/NAME")]
    subject: Option<String>,
    /// The name, if the kind was given without one
    #[arg(hide = true)]
    name: Option<String>,
    /// All namespaces that you may see
    #[arg(long, short = 'A', conflicts_with_all = ["subject", "namespace"])]
    all_namespaces: bool,
    /// Show it anew whenever it changes. With -o json, each is one line
    #[arg(long, short)]
    watch: bool,
    /// The clusters that have the cause with this ID
    #[arg(long, value_name = "ID")]
    cause: Option<String>,
    /// The clusters that have this health
    #[arg(long, value_name = "HEALTH", value_parser = Health::ALL.map(Health::name))]
    health: Option<String>,
    /// The clusters with all these words in a name, a label or a message; KEY=VALUE is an exact label
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// The clusters with this label; may be repeated
    #[arg(long = "selector", short = 'l', value_name = "KEY=VALUE", value_parser = pinnace_crds::labels::parse_pair, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Bundle,
    Cluster,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Fleet(Box<FleetStatus>),
    Bundle(Box<BundleReport>),
    Cluster(Box<ClusterReport>),
    Clusters(ClusterList),
}

fn subject(first: &str, second: Option<&str>) -> Result<(Option<Sort>, String)> {
    let Some((kind, name)) = second.map(|name| (first, name)).or(first.split_once('/')) else {
        return Ok((None, first.into()));
    };
    match kind.to_lowercase().trim_end_matches(".fleet.cattle.io").trim_end_matches('s') {
        "bundle" => Ok((Some(Sort::Bundle), name.into())),
        "cluster" => Ok((Some(Sort::Cluster), name.into())),
        _ => bail!("status takes a bundle or a cluster; for a {kind}, use kubectl describe"),
    }
}

async fn one(client: &Client, sort: Option<Sort>, name: &str) -> Result<Answer> {
    let path = |plural: &str| client.own_route(&format!("status/{plural}/{}", encode(name)));
    let (bundle, cluster) = (
        async || client.read(&path("bundles")).await.map(Answer::Bundle),
        async || client.read(&path("clusters")).await.map(Answer::Cluster),
    );
    let is_absent = |error: &anyhow::Error| refusal_code(error) == Some(StatusCode::NOT_FOUND);
    match sort {
        Some(Sort::Bundle) => bundle().await,
        Some(Sort::Cluster) => cluster().await,
        None => match bundle().await {
            Err(first) if is_absent(&first) => cluster().await.map_err(|second| {
                if is_absent(&second) { anyhow!("{first}\n       {second}") } else { second }
            }),
            found => found,
        },
    }
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments {
        subject: first,
        name,
        all_namespaces,
        watch,
        cause,
        health,
        search,
        labels,
        output,
        connection,
    } = arguments;
    let search = search
        .into_iter()
        .chain(labels.iter().map(|(key, value)| format!("{key}={value}")))
        .reduce(|all, more| all + " " + &more);
    let subject = first.map(|first| subject(&first, name.as_deref())).transpose()?;
    let client = connection.open().await?;
    let namespace = if all_namespaces { "" } else { &client.namespace };
    let tests = [("cause", &cause), ("health", &health), ("text", &search)]
        .map(|(key, test)| test.as_deref().map(|test| (key, test)));
    let ask = async || match (&subject, tests.iter().any(Option::is_some)) {
        (None, false) => client.read(&route("status", &[("namespace", namespace)])).await.map(Answer::Fleet),
        (Some((sort, name)), false) => one(&client, *sort, name).await,
        (Some((Some(Sort::Cluster), _)), true) => {
            bail!("--cause, --health, --search and -l list clusters, so they take a bundle or nothing")
        }
        (bundle, true) => {
            let bundle = bundle.as_ref().map_or("", |(_, name)| name);
            if !bundle.is_empty() {
                one(&client, Some(Sort::Bundle), bundle).await?;
            }
            let query = [("namespace", namespace), ("bundle", bundle), ("limit", "100000")]
                .into_iter()
                .chain(tests.into_iter().flatten());
            client.read(&route("clusters", &Vec::from_iter(query))).await.map(Answer::Clusters)
        }
    };
    let show = |answer: &Answer| {
        output.show(answer, |screen, answer| match answer {
            Answer::Fleet(status) => fleet::draw(screen, status),
            Answer::Bundle(report) => detail::bundle(screen, report),
            Answer::Cluster(report) => detail::cluster(screen, report),
            Answer::Clusters(list) => detail::clusters(screen, list, all_namespaces),
        })
    };
    if !watch {
        return crate::print_exactly(&show(&ask().await?));
    }
    let (mut shown, mut revision, mut is_away) = (None, String::new(), false);
    loop {
        let round = async {
            // The revision comes first, so that no change falls between it and the answer.
            let reached =
                client.get(&route("changes", &[("after", &revision)])).await?["revision"].to_string();
            ask().await.map(|answer| (reached, answer))
        };
        match round.await {
            Ok((reached, answer)) => {
                let mut json = serde_json::to_value(&answer)?;
                let line = format!("{}\n", plain(&json.to_string()));
                json.as_object_mut().map(|fields| fields.remove("revision"));
                let is_news = shown.replace(json.clone()) != Some(json);
                crate::print_exactly(&match (output.is_json(), std::io::stdout().is_terminal()) {
                    (false, true) => format!("{CLEAR_SCREEN}{}", show(&answer)),
                    _ if !is_news => String::new(),
                    (false, false) => {
                        format!("--- {}\n{}", pinnace_store::show_time(pinnace_store::now()), show(&answer))
                    }
                    (true, _) => line,
                })?;
                (revision, is_away) = (reached, false);
            }
            Err(error) if may_be_restarting(&error) => {
                if !std::mem::replace(&mut is_away, true) {
                    crate::warn(format!("{error}; trying again"));
                }
                revision.clear();
            }
            Err(error) => return Err(error),
        }
        tokio::time::sleep(PACE).await;
    }
}
