//! Lets one deployment at a time do work that takes much memory, and sets aside work that has killed the agent.

use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::Digest;
use tokio::sync::{OwnedMutexGuard, oneshot};

use super::prepare::{Caution, Failure};
use crate::context::Context;
use crate::state::State;

/// How long a render is set aside once it has taken the agent down twice. It doubles with each further time.
pub(super) const SET_ASIDE: Duration = Duration::from_secs(300);
/// How long a finished render may keep the turn while it waits to be stored.
const LONGEST_HANDOVER: Duration = Duration::from_secs(120);

/// While it is held, a note in the agent's state says so, in case this is the last thing that the agent does.
pub(super) struct RenderTurn {
    guard: Option<OwnedMutexGuard<()>>,
    /// Where the note is, and whose.
    note: Option<(State, Arc<str>)>,
}

/// Keeps a turn until it is dropped.
pub(super) type Handover = oneshot::Sender<()>;

impl RenderTurn {
    pub async fn take(
        context: &Context,
        deployment: &Arc<str>,
        inputs: Digest,
        caution: Caution,
    ) -> Result<Self, Failure> {
        let guard = context.render_turn.clone().lock_owned().await;
        let lost = context.state.lost_attempts(deployment, inputs).await?;
        if lost >= 2 && caution == Caution::Untried {
            let wait = SET_ASIDE * (1 << (lost - 2).min(8));
            let why = format!(
                "the agent has died {lost} times while rendering this version, perhaps for lack of memory, so it is set aside for {} minutes",
                wait.as_secs() / 60
            );
            return Err(Failure::Costly(why, wait));
        }

        let mut turn = Self { guard: Some(guard), note: None };
        if caution != Caution::Survived {
            turn.note = Some((context.state.clone(), deployment.clone()));
            context.state.note_attempt(deployment, inputs, lost.saturating_add(1)).await?;
        }
        // What the last turn has freed must not count as being in use.
        crate::memory::collect();
        Ok(turn)
    }

    /// Runs on a thread of its own, whose memory goes back as it ends. It holds the turn even if nobody waits for it any more.
    pub async fn run<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (sender, outcome) = oneshot::channel();
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::Builder::new().spawn(move || {
            let _runtime = runtime.enter();
            let outcome = work();
            crate::memory::collect();
            drop(self);
            let _ = sender.send(outcome);
        });

        thread.map_err(|error| Failure::Passing(format!("cannot start the render: {error}")))?;
        outcome.await.map_err(|_| Failure::Final("the render crashed".into()))?
    }

    /// The time is limited, since the deployment that is to store the render may itself be waiting for a turn.
    pub fn hand_over(self: Arc<Self>) -> Handover {
        let (handover, dropped) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(LONGEST_HANDOVER, dropped).await;
            drop(self);
        });
        handover
    }
}

impl Drop for RenderTurn {
    /// Work that ends or is called off is no death, so its note is taken back before the next turn begins.
    fn drop(&mut self) {
        if let Some((state, deployment)) = self.note.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let guard = self.guard.take();
            runtime.spawn(async move {
                if let Err(error) = state.forget_attempts(&deployment).await {
                    tracing::warn!("{error}");
                }
                drop(guard);
            });
        }
    }
}
