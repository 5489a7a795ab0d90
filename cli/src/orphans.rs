//! `pinnace orphans`: the deployments that clusters have and the upstream does not know.

use anyhow::Result;
use pinnace_crds::{Cluster, Kind, names};
use serde_json::{Value, json};

use crate::client::Connection;
use crate::identity::Selection;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, for the Clusters of one namespace
    List {
        /// Print JSON in place of a table
        #[arg(long, short, value_name = "FORMAT", value_parser = ["text", "json"])]
        output: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Order Clusters to remove one, as if its bundle were deleted
    Remove {
        /// The name that its bundle had
        #[arg(value_parser = parse_bundle)]
        bundle: String,
        #[command(flatten)]
        selection: Selection,
    },
}

fn parse_bundle(name: &str) -> Result<String, &'static str> {
    names::check_bundle(name).map(|()| name.into())
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::List { output, connection } => list(connection, output.as_deref() == Some("json")).await,
        Command::Remove { bundle, selection } => {
            selection.send(&format!("orphans/{bundle}/remove"), "remove", Kind::Cluster, json!({})).await
        }
    }
}

async fn list(connection: Connection, as_json: bool) -> Result<()> {
    let (client, mut rows, mut held) = (connection.open().await?, Vec::new(), 0);
    let take = |cluster: Value| {
        let Cluster { metadata, status, .. } = serde_json::from_value(cluster)?;
        let is_held = status.agent.frozen;
        held += usize::from(is_held);
        let orphans = status.agent.deployed.into_iter().filter(|_| !is_held);
        rows.extend(orphans.map(|orphan| [metadata.name.clone(), orphan.name, orphan.message]));
        Ok(())
    };
    client.for_each(Kind::Cluster, take).await?;
    if held > 0 {
        crate::warn(format!(
            "{held} cluster(s) wait for approval and are left out; `kubectl get clusters` says what they have"
        ));
    }
    if as_json {
        let entries = rows.iter().map(
            |[cluster, bundle, message]| json!({"cluster": cluster, "bundle": bundle, "message": message}),
        );
        return crate::print(&serde_json::to_string_pretty(&json!({"orphans": Vec::from_iter(entries)}))?);
    } else if rows.is_empty() {
        say!(
            "there are no orphans on the {}clusters in the namespace {}",
            if held > 0 { "other " } else { "" },
            client.namespace
        );
        return Ok(());
    }
    rows.insert(0, ["CLUSTER", "BUNDLE", "STATUS"].map(String::from));
    let [left, middle] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|[cluster, bundle, message]| {
        let message = if message.is_empty() { "kept and repaired" } else { message };
        crate::print(&format!("{cluster:left$}   {bundle:middle$}   {message}"))
    })
}
