//! `pinnace ca`: replaces the CA in steps.

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use crate::client::Connection;

const MAX_SHOWN: usize = 50;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the CAs that agents are told to trust, and the clusters that have not learnt them yet
    Status(Common),
    /// Make the next CA, and have agents learn it beside the one in use
    Prepare(Common),
    /// Put the next CA to use, and have agents drop the old one
    Switch {
        /// Go ahead although some clusters have not learnt it. They still connect, since the old CA vouches for the new
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Drop the next CA unused
    Cancel(Common),
}

#[derive(clap::Args)]
pub struct Common {
    /// Print JSON, which lists every cluster that is behind
    #[arg(long, short, value_name = "FORMAT", value_parser = ["text", "json"])]
    output: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(command: Command) -> Result<()> {
    let (step, common) = match command {
        Command::Status(common) => (None, common),
        Command::Prepare(common) => (Some("prepare".into()), common),
        Command::Switch { force, common } => {
            crate::warn(
                "after a switch, agents refuse a copy of the database from before `pinnace ca prepare`; make a new one",
            );
            (Some(format!("switch?force={force}")), common)
        }
        Command::Cancel(common) => (Some("cancel".into()), common),
    };
    let is_fresh = step.is_some();
    let client = common.connection.open().await?;
    let status = match step {
        None => client.get("/pinnace/v1/ca").await?,
        Some(step) => client.write(Method::POST, &format!("/pinnace/v1/ca/{step}"), &json!({})).await?,
    };
    crate::print(&if common.output.as_deref() == Some("json") {
        format!("{status:#}")
    } else {
        describe(&status, is_fresh)
    })
}

/// `is_fresh` right after a step, when no agent can have heard of it.
fn describe(status: &Value, is_fresh: bool) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |key: &str| status[key].as_array().map(Vec::as_slice).unwrap_or_default();
    let (behind, clusters) = (list("behind"), status["clusters"].as_u64().unwrap_or(0));
    let mut lines = vec![format!("CA in use: {}", text(&status["current"]))];
    lines.extend(status["next"].as_str().map(|next| format!("Next CA:   {next}")));
    lines.extend(list("own").iter().map(|own| format!("Your CA:   {}", text(own))));
    if is_fresh && !behind.is_empty() {
        return lines.join("\n")
            + "\nAgents that are online learn this within seconds; `pinnace ca status` shows who has not";
    }
    let trust = text(&status["trust"]);
    lines.push(format!(
        "{}/{clusters} clusters have learnt this (trust {trust})",
        clusters.saturating_sub(behind.len() as u64)
    ));
    lines.extend(behind.iter().take(MAX_SHOWN).map(|cluster| {
        let [namespace, name, seen] = ["namespace", "name", "lastSeen"].map(|key| text(&cluster[key]));
        let offline = if cluster["offline"] == true { "offline, " } else { "" };
        format!("  not yet: {namespace}/{name} ({offline}last seen {seen})")
    }));
    lines.extend(
        (behind.len() > MAX_SHOWN)
            .then(|| format!("  and {} more, which -o json lists", behind.len() - MAX_SHOWN)),
    );
    if behind.is_empty() && status["next"].is_string() {
        lines.push("`pinnace ca switch` puts the next one to use".into());
    }
    lines.join("\n")
}
