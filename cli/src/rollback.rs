//! `pinnace rollback`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use pinnace_crds::{BundleStatus, BundleVersion, Outcome, ValuesStatus, labels};
use pinnace_terminal::count;
use serde_json::{Value, json};

use crate::client::{Client, Connection};

const DEADLINE: Duration = Duration::from_secs(120);
const MAX_NAMED: usize = 50;

#[derive(clap::Args)]
#[command(
    after_help = "All its clusters get the version at once, and keep it until the bundle's files or options change. While failures halt a change of Clusters' values, that change is taken back instead, unless --to is given."
)]
pub struct Arguments {
    /// The Bundle's name, or bundle/NAME
    #[arg(value_parser = parse_bundle)]
    bundle: String,
    /// The version to go to. The newest one ends a rollback [default: the last good one]
    #[arg(long, value_name = "NUMBER")]
    to: Option<i64>,
    /// Take back the changed values of Clusters that wait or fail, and keep the version
    #[arg(long, conflicts_with = "to")]
    values: bool,
    /// Show the kept versions, and change nothing
    #[arg(long, conflicts_with_all = ["to", "values", "dry_run"])]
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

fn table(status: &BundleStatus) -> String {
    let row = |cells: [&str; 5]| {
        let [number, created, commit, outcome, note] = cells;
        format!("{number:<9}{created:<22}{commit:<9}{outcome:<12}{note}").trim_end().to_owned() + "\n"
    };
    let rows = status.versions.iter().map(|version| {
        let outcome = version.outcome.map(|outcome| format!("{outcome:?}")).unwrap_or_default();
        let note = if version.number == status.current_version() { "*" } else { "" };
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

/// Waits until the status shows that the upstream has acted.
async fn until(client: &Client, bundle: &str, is_done: impl Fn(&BundleStatus) -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < DEADLINE {
        if is_done(&status(client, bundle).await?)? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bail!("the rollback is stored, but the upstream has not acted on it; its log says why")
}

/// Such as `2 clusters (oslo, lund)`. There are `total` of them, and `names` may be only the first.
fn naming(names: &[String], total: usize) -> String {
    let mut shown = Vec::from_iter(names.iter().take(MAX_NAMED).cloned());
    if total > shown.len() {
        shown.push(format!("and {} more", total - shown.len()));
    }
    format!("{} ({})", count(total, "cluster"), shown.join(", "))
}

/// A line for each kind of cluster that the rollback does not reach now.
fn left_out(reply: &Value, status: &BundleStatus) -> String {
    let mut lines = String::new();
    let paused: Vec<String> = serde_json::from_value(reply["paused"].clone()).unwrap_or_default();
    if !paused.is_empty() {
        lines += &format!("\nleft out, since spec.paused is set: {}", naming(&paused, paused.len()));
    }

    let rollout = &status.rollout;
    if let Ok(total @ 1..) = usize::try_from(rollout.unpartitioned) {
        let clusters = naming(&rollout.unpartitioned_clusters, total);
        lines += &format!("\nleft out, since they are in no partition: {clusters}");
    }

    let offline = status.summary.as_ref().map_or(0, |summary| summary.counts.offline);
    if offline > 0 {
        let clusters = count(offline, "offline cluster");
        lines += &format!(
            "\nleft out until they return: {clusters}; `pinnace status --health offline` names them"
        );
    }
    lines
}

/// Returns what has happened to the bundle, in words.
async fn undo_values(client: &Client, bundle: &str, reply: &Value, dry_run: bool) -> Result<String> {
    let values: ValuesStatus = serde_json::from_value(reply["values"].clone())?;
    if !dry_run {
        until(client, bundle, |status| {
            let now = &status.rollout.values;
            Ok(now.batch != values.batch || now.waiting + now.not_ready == 0)
        })
        .await?;
    }
    Ok(format!(
        "keeps its version, and its clusters keep or get back their former values until the Clusters or the bundle change; \
         the change was not ready on {} and waited on {}",
        count(values.not_ready, "cluster"),
        values.waiting
    ))
}

/// Returns what has happened to the bundle, in words.
async fn change_version(client: &Client, bundle: &str, reply: &Value, dry_run: bool) -> Result<String> {
    let from: BundleVersion = serde_json::from_value(reply["from"].clone())?;
    let to: BundleVersion = serde_json::from_value(reply["to"].clone())?;
    if reply["changed"] != true {
        return Ok(format!("is at {to} already"));
    }
    if to.number != from.number && to.outcome != Some(Outcome::Good) {
        crate::warn(format!("{to} is not known to be good, and all clusters get it at once"));
    }

    if !dry_run {
        until(client, bundle, |status| {
            let is_done = status.current_version() == to.number;
            let is_same = status.versions.last().is_some_and(|newest| newest.number == from.number);
            ensure!(
                is_done || is_same,
                "bundle {bundle} has got a new version meanwhile, so it is not rolled back"
            );
            Ok(is_done)
        })
        .await?;
    }

    if to.number == from.number {
        Ok(format!("rolls out {to} again"))
    } else {
        Ok(format!("is rolled back from {from} to {to}, until its files or options change"))
    }
}

pub async fn run(Arguments { bundle, to, values, list, dry_run, connection }: Arguments) -> Result<()> {
    let client = connection.open().await?;
    if client.bundle_without_files(&bundle).await?.is_none() {
        let names = client.bundles_labelled(labels::REPO_NAME, &bundle).await?;
        ensure!(names.is_empty(), "{bundle} is a GitRepo; name one of its bundles: {}", names.join(", "));
    }
    let status = status(&client, &bundle).await?;
    if list {
        return crate::print(&table(&status));
    }

    // Another version would reach all clusters at once, and bring them the very values that fail.
    let values = values || to.is_none() && status.rollout.values.is_halted();
    let route = client.own_route(&format!("rollback/{bundle}"));
    let request = json!({"to": to, "values": values, "dryRun": dry_run});
    let reply = client.write(Method::POST, &route, &request).await?;

    let outcome = if values {
        undo_values(&client, &bundle, &reply, dry_run).await?
    } else {
        change_version(&client, &bundle, &reply, dry_run).await?
    };
    let note = if dry_run { " (dry run)" } else { "" };
    crate::print(&format!("bundle {bundle} {outcome}{note}{}", left_out(&reply, &status)))
}
