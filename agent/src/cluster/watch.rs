//! One label-filtered watch per kind in use, shared by all deployments.
//!
//! No object is cached. Each event is boiled down to a sighting and left in the inbox of the
//! deployments that care, where a newer one replaces it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use pinnace_crds::{ObjectRef, StringMap};
use pinnace_protocol::Backoff;
use pinnace_render::ObjectKey;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::Api;
use crate::decide::marks;
use crate::decide::sighting::Sighting;

/// Small pages keep a list from raising the agent's peak memory.
const PAGE_SIZE: u32 = 20;
/// Between one and two of these pass before a watch starts over from a list, as a safety net.
const FULL_PASS: Duration = Duration::from_secs(1800);
/// Errors with less than this between them are one outage. It is also how often objects are then read.
const MINUTE: Duration = Duration::from_secs(60);
/// A few errors in a row are usual: a watch expires, the API server restarts, or a CRD is on its way.
const USUAL_FAILURES: u32 = 6;

pub enum Notice {
    Seen(Sighting),
    /// Deleted, or stripped of our label. This is how it looked last.
    Gone(Sighting),
    /// A full list did not have it.
    Unlisted,
    /// Its kind cannot be watched, so only a look can tell how it is.
    Unwatched,
}

#[derive(Default)]
pub struct Inbox {
    notices: Mutex<HashMap<ObjectKey, Notice>>,
    /// Why each kind that cannot be watched cannot.
    troubles: Mutex<BTreeMap<ObjectRef, String>>,
    pub arrived: Notify,
}

impl Inbox {
    pub fn take(&self) -> HashMap<ObjectKey, Notice> {
        std::mem::take(&mut self.notices.lock())
    }

    pub fn warnings(&self) -> Vec<String> {
        let describe = |(kind, why): (&ObjectRef, &String)| {
            format!(
                "the kind {} cannot be watched, so its drift is looked for once a minute: {why}",
                kind.kind
            )
        };
        self.troubles.lock().iter().map(describe).collect()
    }

    fn put(&self, key: ObjectKey, notice: Notice) {
        self.notices.lock().insert(key, notice);
        self.arrived.notify_one();
    }
}

struct Subscriber {
    /// By kind, which is an `ObjectRef` without a name.
    keys: HashMap<ObjectRef, HashSet<ObjectKey>>,
    ignored_conditions: Vec<StringMap>,
    inbox: Arc<Inbox>,
}

type Subscribers = Arc<Mutex<HashMap<Arc<str>, Subscriber>>>;

pub struct Watches {
    api: Api,
    selector: String,
    subscribers: Subscribers,
    running: Mutex<HashMap<ObjectRef, AbortHandle>>,
}

impl Watches {
    pub fn new(api: Api, agent: &str) -> Self {
        Self {
            api,
            selector: format!("{}={agent}", marks::AGENT),
            subscribers: Arc::default(),
            running: Mutex::default(),
        }
    }

    /// Replaces what a deployment hears of. It must read each new object itself afterwards, since a
    /// watch that is already running tells it only of later changes.
    pub fn subscribe<'a>(
        &self,
        deployment: &Arc<str>,
        ids: impl Iterator<Item = &'a ObjectRef>,
        ignored_conditions: &[StringMap],
        inbox: &Arc<Inbox>,
    ) {
        let mut keys: HashMap<_, HashSet<_>> = HashMap::new();
        for id in ids {
            let kind = ObjectRef {
                api_version: id.api_version.clone(),
                kind: id.kind.clone(),
                ..ObjectRef::default()
            };
            keys.entry(kind).or_default().insert(ObjectKey::of(id));
        }
        inbox.troubles.lock().retain(|kind, _| keys.contains_key(kind));
        let mut subscribers = self.subscribers.lock();
        subscribers.insert(
            deployment.clone(),
            Subscriber { keys, ignored_conditions: ignored_conditions.to_vec(), inbox: inbox.clone() },
        );
        subscribers.retain(|_, subscriber| !subscriber.keys.is_empty());

        let in_use: HashSet<_> = subscribers.values().flat_map(|subscriber| subscriber.keys.keys()).collect();
        let mut running = self.running.lock();
        running.extract_if(|kind, _| !in_use.contains(kind)).for_each(|(_, task)| task.abort());
        for kind in in_use {
            let start = || {
                tokio::spawn(follow(
                    self.api.clone(),
                    kind.clone(),
                    self.selector.clone(),
                    self.subscribers.clone(),
                ))
                .abort_handle()
            };
            running.entry(kind.clone()).or_insert_with(start);
        }
    }
}

/// Lists and then watches one kind, or one object if `kind` has a name, without end.
/// After an error it waits a while and goes on.
pub(super) fn events(
    api: Api,
    kind: ObjectRef,
    selector: String,
) -> impl Stream<Item = Result<Event<DynamicObject>, String>> {
    events_of(api, kind, selector)
}

/// The same with the objects' metadata alone.
pub fn metadata_events(
    api: Api,
    kind: ObjectRef,
    selector: String,
) -> impl Stream<Item = Result<Event<PartialObjectMeta<DynamicObject>>, String>> {
    events_of(api, kind, selector)
}

fn events_of<K>(api: Api, kind: ObjectRef, selector: String) -> impl Stream<Item = Result<Event<K>, String>>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug
        + Send
        + 'static,
{
    let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(15));
    let start = (None, backoff, Duration::ZERO);
    futures::stream::unfold(start, move |(mut stream, mut backoff, delay)| {
        let (api, kind, selector) = (api.clone(), kind.clone(), selector.clone());
        async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let event = async {
                if stream.is_none() {
                    let plural =
                        api.served(&kind).await.map_err(|error| error.to_string())?.plural.to_string();
                    let version = kind.api_version.rsplit('/').next().unwrap_or_default().into();
                    let resource = ApiResource {
                        group: kind.group().into(),
                        version,
                        api_version: kind.api_version.clone(),
                        kind: kind.kind.clone(),
                        plural,
                    };
                    let mut config = watcher::Config::default().labels(&selector).page_size(PAGE_SIZE);
                    config.field_selector =
                        (!kind.name.is_empty()).then(|| format!("metadata.name={}", kind.name));
                    let objects: kube::Api<K> = match kind.namespace.as_str() {
                        "" => kube::Api::all_with(api.client.clone(), &resource),
                        namespace => kube::Api::namespaced_with(api.client.clone(), namespace, &resource),
                    };
                    stream = Some(watcher::watcher(objects, config).boxed());
                }
                futures::stream::iter(&mut stream)
                    .flatten()
                    .next()
                    .await
                    .ok_or("the watch ended")?
                    .map_err(describe)
            }
            .await;
            let delay = match &event {
                Err(_) => backoff.delay(),
                // A list that works says nothing of the watch after it.
                Ok(Event::Init | Event::InitApply(_) | Event::InitDone) => Duration::ZERO,
                Ok(_) => {
                    backoff.reset();
                    Duration::ZERO
                }
            };
            Some((event, (stream, backoff, delay)))
        }
    })
}

/// A parser's message could quote the object.
fn describe(error: watcher::Error) -> String {
    let error = anyhow::Error::from(error);
    let cause = error.root_cause();
    if cause.is::<serde_json::Error>() { "an object cannot be read".into() } else { cause.to_string() }
}

async fn follow(api: Api, kind: ObjectRef, selector: String, subscribers: Subscribers) {
    let tell = |object: DynamicObject, notice: fn(Sighting) -> Notice| {
        let (namespace, name) = (object.metadata.namespace.as_deref(), object.metadata.name.as_deref());
        let key =
            ObjectKey::new(kind.group(), &kind.kind, namespace.unwrap_or_default(), name.unwrap_or_default());
        let mut live = serde_json::to_value(object).unwrap_or_default();
        // The items of a list come without these.
        (live["apiVersion"], live["kind"]) = (kind.api_version.as_str().into(), kind.kind.as_str().into());
        for subscriber in subscribers
            .lock()
            .values()
            .filter(|subscriber| subscriber.keys.get(&kind).is_some_and(|keys| keys.contains(&key)))
        {
            subscriber.inbox.put(key.clone(), notice(Sighting::of(&live, &subscriber.ignored_conditions)));
        }
        key
    };
    let mut outage = Outage { failures: 0, last_failure: Instant::now(), last_look: None };
    loop {
        let until = tokio::time::sleep(FULL_PASS.mul_f64(1.0 + rand::random::<f64>()));
        let mut events =
            std::pin::pin!(events(api.clone(), kind.clone(), selector.clone()).take_until(until));
        let mut listed = HashSet::new();
        loop {
            let next = match outage.failures {
                0 => Ok(events.next().await),
                _ => tokio::time::timeout_at(outage.last_failure + MINUTE, events.next()).await,
            };
            let Ok(event) = next else {
                outage.end(&kind, &subscribers);
                continue;
            };
            let Some(event) = event else { break };
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => drop(listed.insert(tell(object, Notice::Seen))),
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    for subscriber in subscribers.lock().values() {
                        let unlisted =
                            subscriber.keys.get(&kind).into_iter().flat_map(|keys| keys.difference(&listed));
                        unlisted.for_each(|key| subscriber.inbox.put(key.clone(), Notice::Unlisted));
                    }
                }
                Ok(Event::Apply(object)) => drop(tell(object, Notice::Seen)),
                Ok(Event::Delete(object)) => drop(tell(object, Notice::Gone)),
                Err(error) => outage.note(error, &kind, &subscribers),
            }
        }
    }
}

/// A run of failures of one kind's watch.
struct Outage {
    failures: u32,
    last_failure: Instant,
    last_look: Option<Instant>,
}

impl Outage {
    fn note(&mut self, error: String, kind: &ObjectRef, subscribers: &Subscribers) {
        (self.failures, self.last_failure) = (self.failures.saturating_add(1), Instant::now());
        let is_lasting = self.failures > USUAL_FAILURES || error.contains("forbidden");
        if !is_lasting || self.last_look.is_some_and(|look| look.elapsed() < MINUTE) {
            return;
        }
        self.last_look = Some(Instant::now());
        tracing::warn!(kind = kind.kind, "cannot watch for drift: {error}");
        for subscriber in subscribers.lock().values() {
            let Some(keys) = subscriber.keys.get(kind) else { continue };
            subscriber.inbox.troubles.lock().insert(kind.clone(), error.clone());
            keys.iter().for_each(|key| subscriber.inbox.put(key.clone(), Notice::Unwatched));
        }
    }

    fn end(&mut self, kind: &ObjectRef, subscribers: &Subscribers) {
        self.failures = 0;
        for subscriber in subscribers
            .lock()
            .values()
            .filter(|subscriber| subscriber.inbox.troubles.lock().remove(kind).is_some())
        {
            subscriber.inbox.arrived.notify_one();
        }
    }
}
