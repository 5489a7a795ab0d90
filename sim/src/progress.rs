//! Shows how the run stands.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Error, anyhow};

use crate::Fleet;
use crate::totals::Counts;

const OVERWRITE: &str = "\r\x1b[K";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Text,
    Json,
}

fn describe(agents: u32, counts: &Counts) -> String {
    let Counts { enrolled, connected, deployments_ready, deployments_failed, downloads, errors, .. } = counts;
    format!(
        "{enrolled}/{agents} agents enrolled, {connected} connected, {deployments_ready} deployments ready, \
         {downloads} downloads verified, {deployments_failed} deployments failed, {errors} errors"
    )
}

/// Prints what has changed. It gives up at a failure that comes before the upstream has answered any agent.
pub async fn narrate(fleet: &Fleet, style: Style) -> Error {
    // On a terminal the line is written over.
    let is_live = style == Style::Text && std::io::stderr().is_terminal();
    let (start, end) = if is_live { (OVERWRITE, "") } else { ("", "\n") };
    let (mut last_counts, mut last_error) = (None, String::new());
    for tick in 0u64.. {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let is_whole_second = tick % 10 == 9;
        let (counts, progress, error) = {
            let mut totals = fleet.totals.lock();
            (totals.counts, totals.progress(fleet.agents), totals.last_error.take_if(|_| is_whole_second))
        };
        match error {
            Some(error) if counts.enrolled == 0 => return anyhow!(error),
            Some(error) if error != last_error => {
                let _ = writeln!(std::io::stderr(), "{start}warning: {error}");
                last_error = error;
            }
            _ => {}
        }
        if (style == Style::Json || is_live || is_whole_second) && last_counts.replace(counts) != Some(counts)
        {
            let _ = match style {
                Style::Json => writeln!(std::io::stdout(), "{progress}"),
                Style::Text => write!(std::io::stderr(), "{start}{}{end}", describe(fleet.agents, &counts)),
            };
        }
    }
    std::future::pending().await
}

/// Prints the last line. It fails if there were only failures.
pub fn finish(fleet: &Fleet, style: Style) -> Result<(), Error> {
    let mut totals = fleet.totals.lock();
    if style == Style::Text {
        let start = if std::io::stderr().is_terminal() { OVERWRITE } else { "" };
        let _ = writeln!(std::io::stderr(), "{start}{}", describe(fleet.agents, &totals.counts));
    }
    totals
        .last_error
        .take()
        .filter(|_| totals.counts.enrolled == 0)
        .map_or(Ok(()), |error| Err(anyhow!(error)))
}
