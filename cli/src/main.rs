//! `pinnace`: parses arguments, wires `serve`, and prints.

mod apply;
mod client;
mod serve;
mod token;
mod wait;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Manage the tokens with which agents enrol
    #[command(subcommand)]
    Token(token::Command),
    /// Turn a directory of manifests into a Bundle, and send it to the upstream
    Apply(apply::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Serve(arguments) => return serve::main(arguments).await,
        Command::Token(command) => token::run(command).await,
        Command::Apply(arguments) => apply::run(arguments).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Unlike `println!`, it fails without a panic when the reader has gone.
fn print(text: &str) -> anyhow::Result<()> {
    use std::io::Write;
    anyhow::Context::context(
        writeln!(std::io::stdout(), "{}", text.trim_end_matches('\n')),
        "cannot write to standard output",
    )
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    pinnace_crds::names::is_dns_label(name)
        .then(|| name.into())
        .ok_or("use at most 63 lowercase letters, digits and inner dashes")
}
