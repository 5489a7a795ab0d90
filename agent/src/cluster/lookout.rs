//! Watches a few objects by name, since they lack our label. It only says that it is time to look.

use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::Event;
use pinnace_crds::ObjectRef;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Api;
use super::watch::events;

/// How often to look where watching does not work.
const BLIND_INTERVAL: Duration = Duration::from_secs(60);

pub struct Lookout {
    ids: Vec<ObjectRef>,
    tasks: JoinSet<()>,
    signal: (watch::Sender<()>, watch::Receiver<()>),
}

impl Default for Lookout {
    fn default() -> Self {
        Self { ids: Vec::new(), tasks: JoinSet::new(), signal: watch::channel(()) }
    }
}

impl Lookout {
    /// Each new watch signals once it is in place, so no change falls between a look and its start.
    pub fn follow(&mut self, api: &Api, ids: Vec<ObjectRef>) {
        if ids == self.ids {
            return;
        }
        self.tasks = JoinSet::new();
        for id in &ids {
            let (events, signal) = (events(api.clone(), id.clone(), String::new()), self.signal.0.clone());
            let mut last_blind = Instant::now();
            self.tasks.spawn(events.for_each(move |event| {
                match event {
                    Ok(Event::Init | Event::InitApply(_)) => {}
                    Err(_) if last_blind.elapsed() < BLIND_INTERVAL => {}
                    _ => {
                        last_blind = Instant::now();
                        signal.send_replace(());
                    }
                }
                std::future::ready(())
            }));
        }
        self.ids = ids;
    }

    /// It is safe to cancel.
    pub async fn signalled(&mut self) {
        let _ = self.signal.1.changed().await;
    }
}
