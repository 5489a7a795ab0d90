//! `cargo xtask`: the one way to do each chore.

mod bench;
mod compat;
mod demo;
mod dist;
mod footprint;
mod image;
mod tools;
mod traffic;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;
use flate2::Compression;
use pinnace_tests::{Sandbox, profile_folder};

use crate::image::{Image, Packing, Sources};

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
    /// Upgrade a running upstream and agent from the last release, and check that nothing is lost
    Compat {
        /// The folder with the release's programs [default: build them from git]
        #[arg(long, value_name = "DIR")]
        release: Option<PathBuf>,
    },
    /// Build the images as OCI archives, with no container engine
    Image {
        /// Which ones [default: all]
        images: Vec<Image>,
        /// Where to put them [default: target/release/images]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Take helm and kustomize from this folder, and not the pinned x86-64 builds
        #[arg(long, value_name = "DIR")]
        tools: Option<PathBuf>,
        /// Write each image's files into a folder, as the Dockerfile needs them
        #[arg(long)]
        unpacked: bool,
    },
    /// Pack the programs and the charts into target/release/dist, with checksums
    Dist {
        /// Pack the debug builds, into target/debug/dist
        #[arg(long)]
        debug: bool,
        /// Then deploy with that package, and with `cargo install --git` of the last commit, outside the checkout
        #[arg(long)]
        check: bool,
    },
    /// Measure the memory of the agent's pod on a real node: idle, and while it takes in each of these bundles
    Footprint { bundles: Vec<PathBuf> },
    /// Measure what an idle cluster costs on the wire, directly and through nginx. It takes half an hour
    Traffic {
        /// How many polls of the longest kind to measure over
        #[arg(long, default_value = "4", value_parser = clap::value_parser!(u32).range(1..1000))]
        polls: u32,
    },
    /// Measure the upstream or the agent against their targets
    Bench(bench::Bench),
    /// Run the seeded fault test for longer than CI does
    Faults {
        #[arg(long, default_value = "1000")]
        faults: u32,
        #[arg(long, default_value = "1")]
        seed: u32,
    },
    /// Install the pinned Kubernetes tools and PostgreSQL under target/, and print the folder that has kubectl
    Tools,
    /// Write charts/pinnace-crds/manifests anew from the Rust types, and docs/reference.md from the programs' help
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
            prepare().and_then(|()| tools::install_postgres())?;
            if Sandbox::obstacle().is_none() {
                let sources = Sources { programs: profile_folder()?, tools: tools::install()? };
                write_images(&Image::ALL, &sources, &sources.programs.join("images"), Packing::Plain)?;
            }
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
        Chore::Compat { release } => {
            prepare()?;
            compat::check(&release.map_or_else(compat::build_release, Ok)?)
        }
        Chore::Image { images, out, tools, unpacked } => {
            let sources = Sources { tools: tools.map_or_else(tools::install, Ok)?, programs: release()? };
            let out = out.unwrap_or_else(|| sources.programs.join("images"));
            let images = if images.is_empty() { Image::ALL.into() } else { images };
            if unpacked {
                return images.iter().try_for_each(|image| image.write_root(&sources, &out));
            }
            let archives = write_images(&images, &sources, &out, Packing::Gzip)?;
            archives.iter().try_for_each(|(_, path)| print_size(path))?;
            image::print_next_steps(&archives);
            Ok(())
        }
        Chore::Dist { debug, check } => {
            tools::install()?;
            let programs = if debug { prepare().and_then(|()| profile_folder()) } else { release() }?;
            let (out, compression) =
                (programs.join("dist"), if debug { Compression::fast() } else { Compression::best() });
            dist::pack(&programs, &out, compression)?.iter().try_for_each(|path| print_size(path))?;
            if check {
                let (mut install, cache) = (cargo("install --quiet")?, programs.with_file_name("install"));
                dist::forget_own_crates(&cache)?;
                install.arg("--target-dir").arg(cache).args(debug.then_some("--debug"));
                dist::check(&out, install)?;
            }
            Ok(())
        }
        Chore::Footprint { bundles } if Sandbox::folder().is_some() => {
            footprint::measure(&release_folder()?.join("images"), &bundles)
        }
        Chore::Footprint { .. } => {
            Sandbox::obstacle().map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?;
            prepare()?;
            let sources = Sources { tools: tools::install()?, programs: release()? };
            write_images(&Image::ALL, &sources, &sources.programs.join("images"), Packing::Gzip)?;
            ensure!(Sandbox::rerun(std::env::args_os().skip(1))?.success(), "the measurement failed");
            Ok(())
        }
        Chore::Traffic { polls } if traffic::is_inside() => traffic::measure(polls),
        Chore::Traffic { .. } => prepare().and_then(|()| traffic::enter()),
        Chore::Bench(bench) => {
            tools::install().and_then(|_| tools::install_postgres())?;
            match &bench.programs {
                Some(folder) => pinnace_tests::use_programs(folder.canonicalize()?),
                None if bench.small => prepare()?,
                None => pinnace_tests::use_programs(release()?),
            }
            bench.run()
        }
        Chore::Faults { faults, seed } => {
            prepare()?;
            let mut test = cargo("test --workspace --exclude xtask --test e2e --quiet random_faults")?;
            finish(
                test.args(["--", "--nocapture"])
                    .env("FAULTS", faults.to_string())
                    .env("SEED", seed.to_string()),
            )
        }
        Chore::Tools => tools::install_postgres()
            .and_then(|()| tools::install())
            .map(|folder| println!("{}", folder.display())),
        Chore::Generate => {
            prepare()?;
            finish(
                cargo("test --workspace --exclude xtask --lib --test e2e --quiet generated_")?
                    .env("PINNACE_GENERATE", "1"),
            )
        }
    }
}

/// Installs the tools and builds the programs.
fn prepare() -> Result<()> {
    tools::install()?;
    // With the tests' dependencies in the picture, the demo and the tests share one build of each crate.
    finish(&mut cargo("build --workspace --exclude xtask --bins --test e2e")?)
}

fn release_folder() -> Result<PathBuf> {
    Ok(profile_folder()?.with_file_name("release"))
}

/// Builds the programs for users, and returns their folder.
fn release() -> Result<PathBuf> {
    finish(&mut cargo("build --release -p pinnace -p pinnace-sim -p pinnace-baseline")?)?;
    finish(&mut cargo("build --profile small -p pinnace-agent")?)?;
    let folder = release_folder()?;
    // One that is there is a link to a file of cargo's, which must not be written to.
    let _ = std::fs::remove_file(folder.join("pinnace-agent"));
    std::fs::copy(folder.with_file_name("small").join("pinnace-agent"), folder.join("pinnace-agent"))?;
    Ok(folder)
}

fn write_images(
    images: &[Image],
    sources: &Sources,
    out: &Path,
    packing: Packing,
) -> Result<Vec<(Image, PathBuf)>> {
    std::fs::create_dir_all(out)?;
    images.iter().map(|image| Ok((*image, image.write_archive(sources, out, packing)?))).collect()
}

fn print_size(path: &Path) -> Result<()> {
    println!("{:6.1} MiB  {}", path.metadata()?.len() as f64 / f64::from(1 << 20), path.display());
    Ok(())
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
