//! Tells a point in this database's past from one in a past that it has lost.
//!
//! A copy that is put back counts the same revisions again. So each connection begins a timeline with a
//! random ID at its first write, and a position is a revision together with the ID of its timeline.
//!
//! Only the newest timelines are kept. An agent keeps the position of its last order for as long as nothing changes,
//! so one from before those counts as reached.

use std::collections::BTreeMap;

use crate::{Result, Revision, Transaction, View};

/// A writer begins at most one an hour, besides one for each start, so these reach back more than a year.
const MAX_TIMELINES: i64 = 10_000;
/// Stands for the ID of a timeline that is gone.
const FORGOTTEN: &str = "forgotten";

/// The timelines by the revision that began each, and how far they go.
#[derive(Default)]
pub struct History {
    timelines: BTreeMap<Revision, String>,
    end: Revision,
    /// The timelines before this revision are gone.
    forgotten: Revision,
}

impl History {
    pub(crate) fn new(timelines: Vec<(Revision, String)>, end: Revision, forgotten: Revision) -> Self {
        Self { timelines: timelines.into_iter().collect(), end, forgotten }
    }

    pub fn extend(&mut self, later: History) {
        self.timelines.extend(later.timelines);
        self.end = self.end.max(later.end);
        if later.forgotten > self.forgotten {
            self.forgotten = later.forgotten;
            self.timelines = self.timelines.split_off(&later.forgotten);
        }
    }

    /// Whether this is known to have gone through all of the other.
    pub(crate) fn includes(&self, other: &History) -> bool {
        let last = other.position(other.end);
        !last.is_empty() && self.position(other.end) == last
    }

    fn is_forgotten(&self, revision: Revision) -> bool {
        (1..self.forgotten).contains(&revision)
    }

    pub fn end(&self) -> Revision {
        self.end
    }

    /// Empty for a revision that is in no timeline.
    pub fn position(&self, revision: Revision) -> String {
        if self.is_forgotten(revision) {
            return format!("{FORGOTTEN}:{revision}");
        }
        let timeline = self.timelines.range(..=revision).next_back().filter(|_| revision <= self.end);
        timeline.map(|(_, id)| format!("{id}:{revision}")).unwrap_or_default()
    }

    /// The position's revision, unless this history never got there. An empty one is the very start.
    pub fn locate(&self, position: &str) -> Option<Revision> {
        Some(revision_of(position))
            .filter(|revision| self.is_forgotten(*revision) || self.position(*revision) == position)
    }
}

fn revision_of(position: &str) -> Revision {
    position.rsplit_once(':').and_then(|(_, revision)| revision.parse().ok()).unwrap_or(0)
}

impl View {
    /// From the timeline that `since` is in.
    pub(crate) async fn history_since(&mut self, since: Revision) -> Result<History> {
        let query = sqlx::query_as(
            "SELECT revision, id FROM timelines WHERE revision >= (SELECT COALESCE(MAX(revision), 0) FROM timelines WHERE revision <= $1)",
        )
        .bind(since);
        let timelines: Vec<(Revision, String)> = query.fetch_all(self.connection()).await?;
        Ok(History::new(timelines, self.revision, self.forgotten))
    }

    /// That of its newest revision.
    pub async fn position(&mut self) -> Result<String> {
        let query = sqlx::query_scalar("SELECT id FROM timelines ORDER BY revision DESC LIMIT 1");
        let id: Option<String> = query.fetch_optional(self.connection()).await?;
        Ok(id.map(|id| format!("{id}:{}", self.revision)).unwrap_or_default())
    }
}

impl Transaction {
    pub(crate) async fn begin_timeline(&mut self) -> Result<()> {
        let id = format!("{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
        self.write(sqlx::query("INSERT INTO timelines VALUES ($1, $2)").bind(self.revision).bind(id)).await?;

        let query =
            sqlx::query_scalar("SELECT revision FROM timelines ORDER BY revision DESC LIMIT 2 OFFSET $1");
        let oldest: Vec<Revision> = query.bind(MAX_TIMELINES - 1).fetch_all(self.connection()).await?;
        let [oldest_kept, _] = oldest[..] else { return Ok(()) };
        self.write(sqlx::query("DELETE FROM timelines WHERE revision < $1").bind(oldest_kept)).await?;
        self.write(sqlx::query("UPDATE counter SET forgotten = $1").bind(oldest_kept)).await
    }

    /// Whether the position is among those that were committed before this transaction.
    pub async fn has_passed(&mut self, position: &str) -> Result<bool> {
        let history = self.history_since(revision_of(position)).await?;
        Ok(history.locate(position).is_some_and(|revision| revision < self.revision))
    }

    /// Holds a cluster whose agent has been at a position that this database never reached. What is on
    /// record of its deployments is then out of date.
    pub async fn mark_ahead(&mut self, home: &str, position: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE agents SET ahead = $1, restored = 1, report = '', revision = $2, enrolled = $2 WHERE home = $3",
        );
        self.write(query.bind(position).bind(self.revision).bind(home)).await?;
        self.forget_reports(home).await
    }

    /// Lets it have this database's orders.
    pub async fn approve_restore(&mut self, home: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE agents SET restored = 0, revision = $1, enrolled = $1 WHERE home = $2 AND restored = 1",
        );
        self.write(query.bind(self.revision).bind(home)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_that_was_counted_again_is_another_position() {
        let history = |second: &str, end| History::new(vec![(2, "a".into()), (10, second.into())], end, 0);
        let (lost, restored) = (history("a", 15), history("b", 20));
        assert_eq!(
            [0, 9, 10, 15].map(|at| restored.locate(&lost.position(at))),
            [Some(0), Some(9), None, None]
        );
        assert_eq!(
            ["b:20", "b:21", "b:9", "b", ":"].map(|at| restored.locate(at)),
            [Some(20), None, None, None, None]
        );
    }
}
