//! `cargo xtask`: the one way to do each chore.

mod demo;
mod tools;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;

/// Pinnace's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Start a real control plane, an upstream and an agent, and show a deployment and a repair
    Demo {
        /// Stop after the last step instead of waiting for Ctrl-C
        #[arg(long)]
        exit: bool,
        /// Use this cluster instead of starting one. What the demo puts there is removed at the end
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
    },
    /// Run all the tests, or those whose names contain FILTER
    Test { filter: Option<String> },
    /// Compare `pinnace render` with Fleet's own output for a copy of rancher/fleet-examples
    Conformance {
        /// The folder with single-cluster/, multi-cluster/ and tests/expected/
        examples: PathBuf,
    },
    /// Install the pinned Kubernetes tools under target/, and print the folder that holds them
    Tools,
    /// Write crds/manifests anew from the Rust types
    Generate,
}

fn main() -> ExitCode {
    run(Chore::parse())
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(chore: Chore) -> Result<()> {
    match chore {
        Chore::Demo { exit, kubeconfig } => {
            prepare()?;
            demo::run(exit, kubeconfig)
        }
        Chore::Test { filter } => {
            prepare()?;
            finish(cargo("test --workspace --exclude xtask --no-fail-fast")?.args(&filter))?;
            finish(cargo("test --package xtask")?.args(&filter))
        }
        Chore::Conformance { examples } => {
            ensure!(examples.join("tests/expected").is_dir(), "{} has no tests/expected", examples.display());
            prepare()?;
            finish(
                cargo("test --workspace --exclude xtask --test e2e --quiet fleets_examples_render")?
                    .args(["--", "--nocapture"])
                    .env("FLEET_EXAMPLES", examples.canonicalize()?),
            )
        }
        Chore::Tools => tools::install().map(|folder| println!("{}", folder.display())),
        Chore::Generate => finish(
            cargo("test --workspace --exclude xtask --lib --quiet generated_manifests")?
                .env("PINNACE_GENERATE", "1"),
        ),
    }
}

/// Installs the tools and builds the programs.
fn prepare() -> Result<()> {
    tools::install()?;
    // With the tests' dependencies in the picture, the demo and the tests share one build of each crate.
    finish(&mut cargo("build --workspace --exclude xtask --bins --test e2e")?)
}

fn cargo(arguments: &str) -> Result<Command> {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(pinnace_tests::repository()).args(arguments.split_whitespace()).arg("--locked");
    // `cargo run` sets these for us, and build scripts that see them change would run again.
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        name.to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    }) {
        command.env_remove(name);
    }
    command.env("PATH", pinnace_tests::search_path()?);
    Ok(command)
}

fn finish(command: &mut Command) -> Result<()> {
    ensure!(
        command.status()?.success(),
        "cargo {} failed",
        command.get_args().next().unwrap_or_default().display()
    );
    Ok(())
}
