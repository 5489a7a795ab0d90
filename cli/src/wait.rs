//! Follows a Bundle's status after an apply.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use pinnace_crds::{Bundle, BundleStatus, RolloutPhase, RolloutStatus, StateCounts, Summary};

use crate::client::{Client, may_be_restarting};

const INTERVAL: Duration = Duration::from_millis(100);
const PLACEMENT_DEADLINE: Duration = Duration::from_secs(120);
/// An error may be a passing one, such as a CRD that another bundle is about to bring.
const ERROR_GRACE: Duration = Duration::from_secs(3);

pub struct Goal {
    pub name: String,
    pub generation: i64,
}

/// None until the status describes the goal's generation.
async fn status(client: &Client, goal: &Goal) -> Result<Option<BundleStatus>> {
    let bundle = client
        .bundle_without_files(&goal.name)
        .await?
        .with_context(|| format!("someone has deleted bundle {} meanwhile", goal.name))?;
    if bundle.metadata.generation != goal.generation {
        bail!("someone else has changed bundle {} meanwhile", goal.name);
    }
    Ok(Some(bundle.status).filter(|status| status.observed_generation == goal.generation))
}

/// What needs a person, where the states of its deployments do not show it.
pub fn remark(status: &BundleStatus) -> Option<&str> {
    let ready = status.conditions.first().filter(|ready| !ready.holds())?;
    (ready.reason != status.display.state && ready.reason != "NoTargets").then_some(&ready.message)
}

/// For a bundle that an apply has dropped. Returns why it stays, if it does.
pub async fn until_gone(client: &Client, name: &str) -> Result<Option<String>> {
    let start = Instant::now();
    while start.elapsed() < PLACEMENT_DEADLINE {
        let bundle = client.bundle_without_files(name).await?;
        let Some(Bundle { metadata, status, .. }) =
            bundle.filter(|it| !it.metadata.deletion_timestamp.is_empty())
        else {
            return Ok(None);
        };
        if status.observed_generation == metadata.generation {
            return Ok(Some(remark(&status).unwrap_or_default().into()));
        }
        tokio::time::sleep(INTERVAL / 4).await;
    }
    bail!("bundle {name} was dropped, but the upstream has not acted on that; its log says why")
}

/// Fails if a dropped bundle still needs approval. A renamed one does not, once its objects have all been taken over.
pub async fn refuse_waiting_removal(client: &Client, name: &str) -> Result<()> {
    let start = Instant::now();
    loop {
        let bundle = client.bundle_without_files(name).await?;
        let Some(status) = bundle.map(|it| it.status).filter(|status| status.waiting_removals > 0) else {
            return Ok(());
        };
        if start.elapsed() > ERROR_GRACE {
            bail!("bundle {name} needs approval: {}", remark(&status).unwrap_or_default());
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

pub async fn until_placed(client: &Client, goal: &Goal) -> Result<BundleStatus> {
    let start = Instant::now();
    while start.elapsed() < PLACEMENT_DEADLINE {
        if let Some(status) = status(client, goal)
            .await
            .with_context(|| format!("bundle {} was stored, but its status cannot be read", goal.name))?
        {
            return Ok(status);
        }
        tokio::time::sleep(INTERVAL / 4).await;
    }
    bail!("bundle {} was stored, but the upstream has not placed it; its log says why", goal.name)
}

/// `timeout` counts from `start`, and zero is none.
pub async fn until_ready(client: &Client, goal: &Goal, start: Instant, timeout: Duration) -> Result<()> {
    let bar =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {elapsed:>4}  {wide_msg}")?);
    let (mut failing_since, mut last) = (None, Summary::default());
    let (mut shown, mut shown_at) = (String::new(), None::<Instant>);
    let (mut warnings, mut rollout) = (Vec::new(), RolloutStatus::default());
    let failure = loop {
        match status(client, goal).await {
            Ok(Some(status)) if status.waiting_removals > 0 => {
                bar.finish_and_clear();
                bail!("bundle {} needs approval: {}", goal.name, remark(&status).unwrap_or_default());
            }
            Ok(Some(status)) => {
                (last, warnings, rollout) =
                    (status.summary.unwrap_or_default(), status.warnings, status.rollout)
            }
            Ok(None) => {}
            Err(error) if may_be_restarting(&error) && last.counts.desired_ready > 0 => {}
            Err(error) => return Err(error),
        }
        // A rollout also skips the Clusters that have no agent.
        let (counts, absent) = (last.counts, last.counts.offline.max(rollout.skipped));
        if counts.desired_ready == 0 {
            break "it targets no cluster, so it cannot become ready".into();
        } else if matches!(rollout.phase, Some(RolloutPhase::RolledBack | RolloutPhase::Stalled)) {
            break format!("its rollout has stopped: {}", rollout.message);
        } else if counts.offline == counts.desired_ready {
            break "all its clusters are offline, and get it when they return".into();
        } else if counts.ready > 0 && counts.ready + absent == counts.desired_ready {
            bar.finish_and_clear();
            if absent > 0 {
                crate::warn(format!(
                    "bundle {}: not waiting for {} offline cluster(s), which get it when they return",
                    goal.name, absent
                ));
            }
            warnings.iter().for_each(|warning| say!("warning: bundle {}: {warning}", goal.name));
            return crate::print(&format!("bundle {} is ready on {} clusters", goal.name, counts.fraction()));
        }
        let line = [describe(&counts), rollout.message.clone()].join("; ").trim_end_matches("; ").to_owned();
        if line != shown
            && (!bar.is_hidden() || shown_at.is_none_or(|at| at.elapsed() > Duration::from_secs(1)))
        {
            if bar.is_hidden() {
                say!("bundle {}: {line}", goal.name);
            }
            bar.set_length(counts.desired_ready.unsigned_abs());
            bar.set_position(counts.ready.unsigned_abs());
            bar.set_message(pinnace_terminal::plain(&line).into_owned());
            (shown, shown_at) = (line, Some(Instant::now()));
        }
        bar.tick();

        failing_since = failing_since.or(Some(Instant::now())).filter(|_| counts.err_applied > 0);
        if failing_since.is_some_and(|since| since.elapsed() > ERROR_GRACE) {
            break format!("it failed: {}", describe(&counts));
        } else if !timeout.is_zero() && start.elapsed() > timeout {
            break format!("it is not ready after {}s: {}", timeout.as_secs(), describe(&counts));
        }
        tokio::time::sleep(INTERVAL).await;
    };
    bar.finish_and_clear();
    let reasons = last
        .non_ready_resources
        .iter()
        .map(|entry| format!("\n  {} is {}: {}", entry.name, entry.bundle_state, entry.message));
    bail!("bundle {}: {failure}{}", goal.name, reasons.collect::<String>())
}

fn describe(counts: &StateCounts) -> String {
    let others = counts.non_ready().map(|(state, count)| format!(", {count} {state}"));
    format!("{} clusters ready{}", counts.fraction(), others.collect::<String>())
}
