//! `pinnace`: parses arguments, wires `serve`, and prints.

/// Writes a line to standard error, as plain text whatever it quotes.
macro_rules! say {
    ($($part:tt)*) => { eprintln!("{}", pinnace_terminal::plain(&format!($($part)*))) };
}

mod access;
mod apply;
mod audit;
mod backup;
mod ca;
mod client;
mod diff;
mod explain;
mod folder;
mod identity;
mod imports;
mod key;
mod offline;
mod orphans;
mod recover;
mod render;
mod restore;
mod retarget;
mod rollback;
mod serve;
mod source;
mod status;
mod token;
mod wait;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use pinnace_terminal::{Shell, plain};

/// Keeps many small Kubernetes clusters at their declared state.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the upstream, which agents pull their work from
    Serve(serve::Arguments),
    /// Show how the fleet fares, or one bundle or cluster
    Status(status::Arguments),
    /// Say why a bundle is on the clusters that it is on, or why one cluster gets what it gets
    Explain(explain::Arguments),
    /// Show what applying or committing a directory would change, and on which clusters
    Diff(diff::Arguments),
    /// Print the web page's address, with a login that views what yours may for 12 hours
    Page(access::Page),
    /// Manage the named credentials of admins and viewers
    #[command(subcommand)]
    Access(access::Command),
    /// Show who changed what
    Audit(audit::Arguments),
    /// Manage the tokens with which agents enrol
    #[command(subcommand)]
    Token(token::Command),
    /// Let in pending ClusterRegistrations, release the waiting removals of Bundles or GitRepos, or resume Clusters that a restore holds
    Approve(identity::Approval),
    /// Turn pending ClusterRegistrations down, so that no approval in bulk lets them in
    Deny(identity::Selection),
    /// Order the agents of Clusters to replace their credentials
    Rotate(identity::Selection),
    /// Replace the CA that agents trust
    #[command(subcommand)]
    Ca(ca::Command),
    /// Show or rotate the key that encrypts the database
    #[command(subcommand)]
    Key(key::Command),
    /// Turn a directory into Bundles, and send them to the upstream
    Apply(apply::Arguments),
    /// Return a bundle to an earlier version, until its source changes
    Rollback(rollback::Arguments),
    /// Print the objects that one cluster would get from a bundle
    Render(render::Arguments),
    /// Write an encrypted, consistent copy of a running upstream, keys included
    Backup(backup::Backup),
    /// Make a data folder from a backup
    Restore(restore::Restore),
    /// List or remove the deployments that clusters have and the upstream does not know
    #[command(subcommand)]
    Orphans(orphans::Command),
    /// Print the script that makes a shell complete this program's arguments
    Completion {
        /// The shell that is to read it
        shell: Shell,
    },
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    pinnace_listener::runtime()
        .map_or_else(|error| fail(error.into()), |runtime| runtime.block_on(run(arguments)))
}

async fn run(arguments: Arguments) -> ExitCode {
    let outcome = match arguments.command {
        Command::Serve(arguments) => return serve::main(arguments).await,
        Command::Diff(arguments) => return diff::main(arguments).await,
        Command::Status(arguments) => status::run(arguments).await,
        Command::Explain(arguments) => explain::run(arguments).await,
        Command::Page(page) => access::page(page).await,
        Command::Access(command) => access::run(command).await,
        Command::Audit(arguments) => audit::run(arguments).await,
        Command::Completion { shell } => {
            print_exactly(&pinnace_terminal::completion(shell, Arguments::command()))
        }
        Command::Token(command) => token::run(command).await,
        Command::Approve(approval) => identity::approve(approval).await,
        Command::Deny(selection) => identity::deny(selection).await,
        Command::Rotate(selection) => identity::rotate(selection).await,
        Command::Ca(command) => ca::run(command).await,
        Command::Key(command) => key::run(command).await,
        Command::Apply(arguments) => apply::run(arguments).await,
        Command::Rollback(arguments) => rollback::run(arguments).await,
        Command::Render(arguments) => render::run(arguments).await,
        Command::Backup(arguments) => backup::run(arguments).await,
        Command::Restore(arguments) => restore::run(arguments).await,
        Command::Orphans(command) => orphans::run(command).await,
    };
    outcome.map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn fail(error: anyhow::Error) -> ExitCode {
    say!("error: {error:#}");
    ExitCode::FAILURE
}

/// Unlike `println!`, it fails without a panic when the reader has gone.
fn print(text: &str) -> anyhow::Result<()> {
    print_exactly(&format!("{}\n", plain(text.trim_end_matches('\n'))))
}

fn print_exactly(text: &str) -> anyhow::Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot write to standard output")
}

fn warn(message: impl std::fmt::Display) {
    say!("warning: {message}");
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    pinnace_crds::names::is_dns_label(name)
        .then(|| name.into())
        .ok_or("use at most 63 lowercase letters, digits and inner dashes")
}
