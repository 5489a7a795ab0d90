//! `pinnace rollback`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use pinnace_crds::{BundleStatus, BundleVersion, Outcome, labels};
use serde_json::json;

use crate::client::{Client, Connection};

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(
    after_help = "All its clusters get the version at once, and keep it until the bundle's files or options change."
)]
pub struct Arguments {
    /// The Bundle's name, or bundle/NAME
    #[arg(value_parser = parse_bundle)]
    bundle: String,
    /// The version to go to. The newest one ends a rollback [default: the last good one]
    #[arg(long, value_name = "NUMBER")]
    to: Option<i64>,
    /// Show the kept versions, and change nothing
    #[arg(long, conflicts_with_all = ["to", "dry_run"])]
    list: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

fn parse_bundle(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("bundle/").or(text.strip_prefix("bundles/")).unwrap_or(text);
    pinnace_crds::names::check_bundle(name).map(|()| name.into())
}

async fn status(client: &Client, name: &str) -> Result<BundleStatus> {
    let bundle = client.bundle_without_files(name).await?;
    Ok(bundle
        .with_context(|| format!("there is no bundle {name} in the namespace {}", client.namespace))?
        .status)
}

/// The number of the version that clusters get.
fn current(status: &BundleStatus) -> i64 {
    let newest = status.versions.last().map_or(0, |newest| newest.number);
    if status.rollout.rolled_back_to == 0 { newest } else { status.rollout.rolled_back_to }
}

fn table(status: &BundleStatus) -> String {
    let row = |cells: [&str; 5]| {
        let [number, created, commit, outcome, note] = cells;
        format!("{number:<9}{created:<22}{commit:<9}{outcome:<12}{note}").trim_end().to_owned() + "\n"
    };
    let rows = status.versions.iter().map(|version| {
        let outcome = version.outcome.map(|outcome| format!("{outcome:?}")).unwrap_or_default();
        let note = if version.number == current(status) { "*" } else { "" };
        row([
            &version.number.to_string(),
            &version.created,
            version.commit.get(..7).unwrap_or_default(),
            &outcome,
            note,
        ])
    });
    row(["VERSION", "CREATED", "COMMIT", "OUTCOME", "CURRENT"]) + &rows.collect::<String>()
}

async fn until_done(client: &Client, bundle: &str, from: i64, to: i64) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < DEADLINE {
        let status = status(client, bundle).await?;
        if current(&status) == to {
            return Ok(());
        } else if status.versions.last().is_none_or(|newest| newest.number != from) {
            bail!("bundle {bundle} has got a new version meanwhile, so it is not rolled back");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bail!("the rollback is stored, but the upstream has not acted on it; its log says why")
}

pub async fn run(Arguments { bundle, to, list, dry_run, connection }: Arguments) -> Result<()> {
    let client = connection.open().await?;
    if client.bundle_without_files(&bundle).await?.is_none() {
        let names = client.bundles_labelled(labels::REPO_NAME, &bundle).await?;
        ensure!(names.is_empty(), "{bundle} is a GitRepo; name one of its bundles: {}", names.join(", "));
    }
    if list {
        return crate::print(&table(&status(&client, &bundle).await?));
    }
    let route = client.own_route(&format!("rollback/{bundle}"));
    let mut reply = client.write(Method::POST, &route, &json!({"to": to, "dryRun": dry_run})).await?;
    let [from, to] = ["from", "to"].map(|key| serde_json::from_value::<BundleVersion>(reply[key].take()));
    let (from, to) = (from?, to?);
    if reply["changed"] != true {
        return crate::print(&format!("bundle {bundle} is at {to} already"));
    }
    if to.number != from.number && to.outcome != Some(Outcome::Good) {
        crate::warn(format!("{to} is not known to be good, and all clusters get it at once"));
    }
    if !dry_run {
        until_done(&client, &bundle, from.number, to.number).await?;
    }
    let outcome = match to.number == from.number {
        true => format!("rolls out {to} again"),
        false => format!("is rolled back from {from} to {to}, until its files or options change"),
    };
    crate::print(&format!("bundle {bundle} {outcome}{}", if dry_run { " (dry run)" } else { "" }))
}
