//! `pinnace diff`. It works here and only reads from the upstream, so no chart ever runs there.
//!
//! `gather` reads both sides, `outlook` decides who gets what, `objects` compares two renders, and `draw` prints.

mod draw;
mod gather;
mod mask;
mod objects;
mod ordering;
mod outlook;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use pinnace_terminal::Output;
use serde::Serialize;

use self::outlook::{BundleOutlook, Change};
use crate::apply::Targets;
use crate::client::Connection;
use crate::offline::Offline;
use crate::source::Fetching;

/// As for diff and kubectl diff, where 1 means a difference.
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "It exits with 0 if nothing would change, 1 if something would, and 2 on a failure, if a cluster could not render the new version, or if --max-renders left any uncompared."
)]
pub struct Arguments {
    /// The NAME of a `pinnace apply`, or of a GitRepo. Write gitrepo/NAME where there are both
    #[arg(value_parser = parse_owner)]
    name: (bool, String),
    /// The directory to read. For a GitRepo, it is anywhere in a work tree of that repository
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    targets: Targets,
    /// For each bundle: how many different cases to render, where clusters have values of their own
    #[arg(long, value_name = "N", default_value = "1000")]
    max_renders: usize,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    offline: Offline,
    #[command(flatten)]
    fetching: Fetching,
    #[command(flatten)]
    connection: Connection,
}

/// Also whether it says that it is a GitRepo's.
fn parse_owner(text: &str) -> Result<(bool, String), &'static str> {
    let name = text.strip_prefix("gitrepo/").unwrap_or(text);
    pinnace_crds::names::check_bundle(name).map(|()| (name != text, name.into()))
}

#[derive(Serialize)]
struct Outlook {
    differs: bool,
    bundles: Vec<BundleOutlook>,
}

pub async fn main(arguments: Arguments) -> ExitCode {
    run(arguments).await.unwrap_or_else(|error| {
        crate::fail(error);
        TROUBLE.into()
    })
}

async fn run(
    Arguments { name, dir, targets, max_renders, output, offline, fetching, connection }: Arguments,
) -> Result<ExitCode> {
    let client = connection.open().await?;
    let caller = client.get("/pinnace/v1/whoami").await?;
    ensure!(
        caller["role"] == "admin",
        "a viewer sees no bundle's content or values, so this takes an admin's credential"
    );
    let is_narrow = caller["namespaces"].as_array().is_some_and(|own| !own.is_empty());
    let pairs = gather::bundles(&client, name, &dir, &targets, fetching).await?;
    let world = gather::world(&client, &pairs, is_narrow).await?;

    let mut bundles = Vec::new();
    for pair in &pairs {
        let mut bundle = outlook::foresee(pair, &world, &offline, max_renders)?;
        bundle.warnings.extend(ordering::emptied_partitions(pair, &world));
        bundle.warnings.extend(ordering::unmet_dependencies(pair, &pairs, &world));
        bundles.push(bundle);
    }

    let mut effects = bundles.iter().flat_map(|bundle| &bundle.groups).map(|group| &group.effect);
    let fails = effects.any(|effect| effect.change == Change::Fail || !effect.rendered);
    let outlook = Outlook { differs: bundles.iter().any(BundleOutlook::differs), bundles };
    crate::print_exactly(&output.show(&outlook, |screen, outlook| draw::draw(screen, &outlook.bundles)))?;
    Ok(if fails { TROUBLE } else { outlook.differs.into() }.into())
}
