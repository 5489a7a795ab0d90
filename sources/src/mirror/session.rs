//! One unbroken stretch of following: what is known of both sides, and what is to be done about it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::stream::{StreamExt, select_all};
use pinnace_crds::{Kind, labels};
use pinnace_metrics::upstream::{MIRROR_BACKLOG, MIRROR_CONNECTED};
use pinnace_store::{Changes, Interest, Store, Writes};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::api::News;
use super::backlog::Backlog;
use super::deletion::{self, Holders, Meaning};
use super::intake::Intake;
use super::secrets::{Names, Need};
use super::source::{self, Seen, Verdict, key_of, mark_of};
use super::{Error, KINDS, Key, Mirror, Result, outflow, rival, say};

/// How often to look for Fleet's controller, and to try again what has failed.
const ROUND: Duration = Duration::from_secs(30);
/// So that an object's status goes back at most this often.
const FEED_PAUSE: Duration = Duration::from_secs(1);
/// How many objects share a transaction.
const BATCH: usize = 200;

/// What is to happen to an object's copy.
enum Change {
    Take(Value),
    /// With its last state, and whether its dependents are to stay.
    Delete(Value, bool),
}

pub(super) struct Session<'a> {
    pub mirror: &'a Mirror,
    pub store: &'a Store,
    /// The UID of each kind's CRD.
    definitions: HashMap<Kind, Value>,
    unlisted: HashSet<Kind>,
    pub there: HashMap<Key, Seen>,
    /// By their keys, with their metadata alone.
    pub namespaces: HashMap<Key, Value>,
    /// Those of the copies here.
    pub marks: BTreeMap<Key, String>,
    left_behind: BTreeSet<Key>,
    inbox: BTreeMap<(Option<usize>, Key), Change>,
    /// Those to read again, since the copy here has changed.
    to_fetch: BTreeSet<Key>,
    pub names: Names,
    /// The Secrets that are named, and those of them that may have changed.
    pub secrets: BTreeMap<Key, Need>,
    pub stale_secrets: BTreeSet<Key>,
    pub backlog: Backlog,
    /// The writes that wait for the next round, and why.
    pub postponed: BTreeMap<Key, Option<String>>,
    said: Option<String>,
}

/// Namespaces come first.
fn turn_of(key: Key) -> (Option<usize>, Key) {
    (KINDS.iter().position(|kind| *kind == key.kind), key)
}

impl<'a> Session<'a> {
    pub(super) async fn run(mirror: &'a Mirror, store: &'a Store) -> Result<Infallible> {
        let mut session = Self::new(mirror, store).await?;
        let kinds = Vec::from_iter(session.unlisted.iter().copied());
        let mut news = select_all(kinds.iter().map(|kind| mirror.api.watch(*kind))).ready_chunks(BATCH);
        let mut feed = store.feed(0, Interest { kinds, objects: Writes::All, ..Interest::default() });
        session.note_changes(feed.read().await?);
        let (mut next_read, mut next_write, mut next_round) =
            (Instant::now(), Instant::now(), Instant::now() + ROUND);
        loop {
            let is_listed = session.unlisted.is_empty();
            tokio::select! {
                Some(batch) = news.next() => {
                    batch.into_iter().try_for_each(|news| news.map(|(kind, news)| session.note_news(kind, news)))?;
                    if !is_listed && session.unlisted.is_empty() {
                        session.begin().await?;
                    }
                }
                () = async { sleep_until(next_read).await; feed.wait().await }, if is_listed => {
                    session.note_changes(feed.read().await?);
                    next_read = Instant::now() + FEED_PAUSE;
                }
                () = sleep_until(next_write), if is_listed && session.backlog.len() > 0 => {
                    if outflow::work_off(&mut session).await? {
                        next_write = Instant::now() + mirror.pause;
                    }
                    MIRROR_BACKLOG.set([], session.backlog.len() as i64);
                    session.report().await?;
                    continue;
                }
                () = sleep_until(next_round) => {
                    rival::find(&mirror.api).await?.map_or(Ok(()), |why| Err(Error::Unfit(why)))?;
                    session.retry();
                    next_round = Instant::now() + ROUND;
                }
            }
            if session.unlisted.is_empty() {
                session.take_in().await?;
                session.report().await?;
            }
        }
    }

    async fn new(mirror: &'a Mirror, store: &'a Store) -> Result<Self> {
        rival::find(&mirror.api).await?.map_or(Ok(()), |why| Err(Error::Unfit(why)))?;
        let mut definitions = HashMap::new();
        for kind in KINDS {
            let missing =
                || Error::Unfit(format!("it has no CRD for {}; install the chart pinnace-crds", kind.name()));
            definitions.insert(kind, mirror.api.definition(kind).await?.ok_or_else(missing)?["uid"].take());
        }
        Ok(Self {
            mirror,
            store,
            definitions,
            unlisted: KINDS.into_iter().chain([Kind::Namespace, Kind::Secret]).collect(),
            there: HashMap::new(),
            namespaces: HashMap::new(),
            marks: BTreeMap::new(),
            left_behind: BTreeSet::new(),
            inbox: BTreeMap::new(),
            to_fetch: BTreeSet::new(),
            names: Names::default(),
            secrets: BTreeMap::new(),
            stale_secrets: BTreeSet::new(),
            backlog: Backlog::default(),
            postponed: BTreeMap::new(),
            said: None,
        })
    }

    /// All is listed. What is missing was not deleted in the usual way, since its finalizer would have kept it.
    async fn begin(&mut self) -> Result<()> {
        let absent = self.marks.keys().filter(|key| !key.kind.is_core() && !self.there.contains_key(key));
        for batch in Vec::from_iter(absent.cloned()).chunks(BATCH) {
            let mut intake = self.intake().await?;
            for key in batch {
                intake.leave_behind(key, "the management cluster no longer has it").await?;
                self.marks.remove(key);
                self.left_behind.insert(key.clone());
            }
            intake.transaction.commit().await?;
        }
        MIRROR_CONNECTED.set([], 1);
        tracing::info!(objects = self.there.len(), "following the management cluster");
        Ok(())
    }

    pub(super) async fn intake(&self) -> Result<Intake> {
        Ok(Intake { transaction: self.store.begin().await?, features: self.mirror.features })
    }

    fn post(&mut self, key: Key, change: Change) {
        self.inbox.insert(turn_of(key), change);
    }

    fn note_news(&mut self, kind: Kind, news: News) {
        let (object, is_gone) = match news {
            News::Listed => return self.unlisted.retain(|other| *other != kind),
            News::Present(object) => (object, false),
            News::Deleted(object) => (object, true),
        };
        let key = key_of(kind, &object);
        match kind {
            Kind::Namespace if is_gone => drop(self.namespaces.remove(&key)),
            Kind::Namespace => {
                if self.namespaces.insert(key.clone(), object.clone()).is_none() && self.unlisted.is_empty() {
                    self.retry();
                }
                if self.marks.contains_key(&key) {
                    self.post(key, Change::Take(object));
                }
            }
            Kind::Secret => {
                let token = key.beside(Kind::ClusterRegistrationToken, &key.name);
                self.there.contains_key(&token).then(|| self.backlog.push(&token));
                self.stale_secrets.extend(self.secrets.contains_key(&key).then_some(key));
            }
            _ => self.note_object(key, object, is_gone),
        }
    }

    fn note_object(&mut self, key: Key, object: Value, is_gone: bool) {
        let mut seen = Seen::of(key.kind, &object);
        seen.is_deleted |= is_gone;
        if self.there.get(&key).is_some_and(|known| known.is_later_than(&seen)) {
            return;
        }
        if let Some(known) = self.there.remove(&key).filter(|known| known.uid == seen.uid) {
            (seen.written, seen.orphans) = (known.written, seen.orphans || known.orphans && known.is_deleted);
            if (&known.digest, known.is_deleted) == (&seen.digest, seen.is_deleted) {
                (seen.verdict, seen.remarks) = (known.verdict, known.remarks);
            }
        }
        let skipped = source::reason_to_skip(key.kind, &object);
        self.names.note_there(&key, Some(&object).filter(|_| !seen.is_deleted && skipped.is_none()));
        let is_pending = self.inbox.contains_key(&turn_of(key.clone()));
        match skipped {
            _ if seen.is_deleted && seen.verdict == Verdict::Open => {
                self.post(key.clone(), Change::Delete(object, seen.orphans))
            }
            _ if seen.is_deleted => {}
            Some(why) => seen.verdict = Verdict::Skipped(why),
            None if self.marks.get(&key) == Some(&seen.digest) && !is_pending => {
                seen.verdict = Verdict::Settled
            }
            None => self.post(key.clone(), Change::Take(object)),
        }
        self.backlog.push(&key);
        self.there.extend((!is_gone).then_some((key, seen)));
    }

    fn note_changes(&mut self, changes: Changes) {
        let deleted = changes.deleted_objects.into_iter().map(|record| (record, false));
        for (record, exists) in deleted.chain(changes.objects.into_iter().map(|record| (record, true))) {
            let Some(key) = record.kind().map(|kind| Key::new(kind, &record.namespace, &record.name)) else {
                continue;
            };
            // One that cannot be read holds up no other, and keeps what was known of it.
            let Ok(object) = exists.then(|| record.value()).transpose() else { continue };
            let annotations =
                object.as_ref().map_or(&Value::Null, |object| &object["metadata"]["annotations"]);
            match annotations[labels::LEFT_BEHIND].is_string() {
                true => self.left_behind.insert(key.clone()),
                false => self.left_behind.remove(&key),
            };
            let mark = object.as_ref().and_then(mark_of);
            let former = match mark {
                Some(mark) => self.marks.insert(key.clone(), mark.into()),
                None => self.marks.remove(&key),
            };
            self.names.note_here(&key, object.as_ref());
            let is_freed = former.is_some() && former.as_deref() != mark;
            match key.kind {
                Kind::Namespace => {}
                Kind::Secret if annotations[labels::TOKEN_UID].is_string() => {
                    self.backlog.push(&key.beside(Kind::ClusterRegistrationToken, &key.name))
                }
                Kind::Secret => {
                    self.stale_secrets.extend((is_freed && self.secrets.contains_key(&key)).then_some(key))
                }
                _ if is_freed && self.there.contains_key(&key) => drop(self.to_fetch.insert(key)),
                _ if self.there.contains_key(&key) || outflow::may_be_ours(&key) && exists => {
                    self.backlog.push(&key)
                }
                _ => {}
            }
        }
    }

    fn retry(&mut self) {
        let rejected = self.there.iter().filter(|(_, seen)| matches!(seen.verdict, Verdict::Rejected(_)));
        self.to_fetch.extend(rejected.map(|(key, _)| key.clone()));
        self.postponed.keys().for_each(|key| self.backlog.push(key));
        let is_outdated = |(key, object): &(&Key, &Value)| {
            self.marks.get(key).is_some_and(|mark| *mark != source::mark_for(key.kind, object))
        };
        let outdated = self.namespaces.iter().filter(is_outdated);
        self.inbox.extend(outdated.map(|(key, object)| (turn_of(key.clone()), Change::Take(object.clone()))));
    }

    pub(super) async fn holders_of(&self, key: &Key) -> Result<Holders> {
        let mut definition = None;
        if let Some(uid) = self.definitions.get(&key.kind) {
            let now = self.mirror.api.definition(key.kind).await?;
            definition = Some(now.filter(|now| now["uid"] == *uid).unwrap_or_default());
        }
        let namespace = self.mirror.api.get(&key.of_namespace()).await?;
        Ok(Holders {
            definition,
            namespace: namespace.map(|mut it| it["metadata"].take()).unwrap_or_default(),
        })
    }

    /// A namespace that was made anew lacks the labels by which mappings reach the Clusters that it has lost.
    fn has_lost_objects(&self, namespace: &str) -> bool {
        let going = self.there.iter().filter(|(_, seen)| seen.is_deleted).map(|(key, _)| key);
        going.chain(&self.left_behind).any(|key| key.namespace == namespace)
    }

    async fn take_in(&mut self) -> Result<()> {
        while let Some(key) = self.to_fetch.pop_first() {
            self.mirror
                .api
                .get(&key)
                .await?
                .into_iter()
                .for_each(|object| self.note_object(key.clone(), object, false));
        }
        // Before the GitRepos that need them.
        self.copy_secrets().await?;
        while !self.inbox.is_empty() {
            let batch = Vec::from_iter(std::iter::from_fn(|| self.inbox.pop_first()).take(BATCH));
            self.carry_out(batch.into_iter().map(|((_, key), change)| (key, change)).collect()).await?;
        }
        self.drop_unnamed_secrets().await
    }

    async fn carry_out(&mut self, batch: Vec<(Key, Change)>) -> Result<()> {
        // Asked beforehand, so that no transaction waits for the network.
        let mut holders = HashMap::new();
        for (key, _) in batch.iter().filter(|(_, change)| matches!(change, Change::Delete(..))) {
            if let Entry::Vacant(unknown) = holders.entry((key.kind, &key.namespace)) {
                unknown.insert(self.holders_of(key).await?);
            }
        }
        let mut intake = self.intake().await?;
        for (key, change) in &batch {
            let (verdict, mut remarks) = match (change, holders.get(&(key.kind, &key.namespace))) {
                (Change::Take(_), _) if key.kind == Kind::Namespace && self.has_lost_objects(&key.name) => {
                    continue;
                }
                (Change::Take(object), _) => self.take(&mut intake, key, object).await?,
                (Change::Delete(..), None) => continue,
                (Change::Delete(last, orphans), Some(holders)) => {
                    let was_copied = self.marks.remove(key).is_some();
                    match deletion::meaning(key.kind, &last["metadata"], *orphans, holders) {
                        Meaning::Accident(why) => {
                            intake.leave_behind(key, why).await?;
                            self.left_behind.extend(was_copied.then(|| key.clone()));
                        }
                        meaning => intake.delete(key, Some(last), meaning == Meaning::Orphaning).await?,
                    }
                    (Verdict::Settled, Vec::new())
                }
            };
            let Some(seen) = self.there.get_mut(key) else { continue };
            if let Verdict::Rejected(why) = &verdict
                && verdict != seen.verdict
            {
                tracing::warn!("{key} of the management cluster is not taken: {why}");
                remarks.push(format!("the upstream does not take it: {why}"));
            }
            seen.remarks.extend(remarks);
            seen.verdict = verdict;
            self.backlog.push(key);
        }
        Ok(intake.transaction.commit().await?)
    }

    /// Its namespace comes first, since a mapping goes by that one's labels.
    pub(super) async fn take(
        &mut self,
        intake: &mut Intake,
        key: &Key,
        object: &Value,
    ) -> Result<(Verdict, Vec<String>)> {
        let home = key.of_namespace();
        let namespace = self.namespaces.get(&home).filter(|_| !self.marks.contains_key(&home));
        let mut outcome = (Verdict::Open, Vec::new());
        for (key, object) in namespace.map(|namespace| (&home, namespace)).into_iter().chain([(key, object)])
        {
            outcome = intake.take(key, object).await?;
            if outcome.0 == Verdict::Settled {
                self.marks.insert(key.clone(), source::mark_for(key.kind, object));
            }
        }
        Ok(outcome)
    }

    async fn report(&mut self) -> Result<()> {
        let unwritten = self
            .postponed
            .iter()
            .find_map(|(key, why)| Some(format!("cannot write back to {key}: {}", why.as_ref()?)));
        let left = self.left_behind.first().map(|first| {
            let (objects, annotation) = (pinnace_terminal::count(self.left_behind.len(), "object"), labels::LEFT_BEHIND);
            format!("it has lost {objects}, such as {first}, kept here with the annotation {annotation}; put each back there, or delete it here")
        });
        let trouble = Vec::from_iter(unwritten.into_iter().chain(left)).join("; ");
        if self.said.as_ref() != Some(&trouble) {
            say(self.store, &trouble).await?;
            self.said = Some(trouble);
        }
        Ok(())
    }
}
