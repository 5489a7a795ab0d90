//! Paces the news of a change that concerns a whole fleet.
//!
//! Each agent that hears of it polls again, downloads and reports. If all did so at once, a busy machine would answer too late,
//! they would all reconnect, and it would never catch up. So only so many may have heard and not yet polled again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pinnace_store::Home;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

const AT_ONCE: usize = 512;
/// An agent that has vanished never polls again, so a turn lapses. It does so after a multiple of the usual time, within
/// these bounds. After a fixed time, news would go out at a fixed rate, however far behind the machine is.
const SHORTEST: Duration = Duration::from_secs(4);
const LONGEST: Duration = Duration::from_secs(30);
const TIMES_THE_USUAL: u32 = 4;
/// About how many of the last turns make up the usual time, so that a few slow links do not set it.
const SMOOTHING: u32 = 32;

pub(crate) struct Turns {
    free: Arc<Semaphore>,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    /// When each began, and its place unless it has lapsed. One that has lapsed is still timed.
    turns: HashMap<Home, (Instant, Option<OwnedSemaphorePermit>)>,
    /// From hearing to polling again.
    usual: Duration,
}

impl Taken {
    /// Lets the turn that began then lapse, or forgets it, if it is time. Returns when to look again.
    fn review(&mut self, home: &Home, began: Instant) -> Option<Instant> {
        let allowed = (self.usual * TIMES_THE_USUAL).clamp(SHORTEST, LONGEST);
        let (_, place) = self.turns.get_mut(home).filter(|turn| turn.0 == began)?;
        if began.elapsed() >= LONGEST {
            self.turns.remove(home);
            return None;
        }
        place.take_if(|_| began.elapsed() >= allowed);
        Some(began + if place.is_some() { allowed } else { LONGEST })
    }
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(AT_ONCE)), taken: Arc::default() }
    }

    /// First come, first served.
    pub(crate) async fn take(&self, home: &Home) {
        let Ok(place) = self.free.clone().acquire_owned().await else { return };
        let (taken, home, began) = (self.taken.clone(), home.clone(), Instant::now());
        taken.lock().turns.insert(home.clone(), (began, Some(place)));
        tokio::spawn(async move {
            let mut next = Some(began + SHORTEST);
            while let Some(time) = next {
                sleep_until(time).await;
                next = taken.lock().review(&home, began);
            }
        });
    }

    pub(crate) fn end(&self, home: &Home) {
        let mut taken = self.taken.lock();
        if let Some((began, _)) = taken.turns.remove(home) {
            taken.usual = (taken.usual * (SMOOTHING - 1) + began.elapsed()) / SMOOTHING;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;
    use tokio::time::sleep;

    use super::*;

    async fn fill(turns: &Turns) {
        for number in 0..AT_ONCE {
            turns.take(&number.to_string().into()).await;
        }
    }

    /// Tells a fleet, through a machine that takes `each` over an agent's return. Returns the longest wait, and the whole time.
    async fn tell(agents: usize, each: Duration, has_vanished: fn(usize) -> bool) -> (Duration, Duration) {
        let (turns, start) = (&Turns::new(), Instant::now());
        let (heard, mut returning) = mpsc::unbounded_channel();
        let news = async move {
            for number in 0..agents {
                let home: Home = number.to_string().into();
                turns.take(&home).await;
                if !has_vanished(number) {
                    heard.send((home, Instant::now())).unwrap();
                }
            }
        };
        let machine = async {
            let mut longest = Duration::ZERO;
            while let Some((home, since)) = returning.recv().await {
                sleep(each).await;
                turns.end(&home);
                longest = longest.max(since.elapsed());
            }
            longest
        };
        (tokio::join!(news, machine).1, start.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_ends_with_the_next_poll_or_else_in_time() {
        let (turns, start) = (Turns::new(), Instant::now());
        fill(&turns).await;
        turns.end(&"7".into());
        turns.take(&"next".into()).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        turns.take(&"last".into()).await;
        assert_eq!(start.elapsed(), SHORTEST);
        sleep(2 * LONGEST).await;
        assert!(turns.taken.lock().turns.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn news_goes_out_no_faster_than_a_slow_machine_answers() {
        let each = Duration::from_millis(20);
        let (longest, whole) = tell(5000, each, |_| false).await;
        assert!(longest < Duration::from_secs(20), "an agent gives up after 30 s, and waited {longest:?}");
        assert_eq!(whole, each * 5000, "and the machine is never idle");
    }

    #[tokio::test(start_paused = true)]
    async fn agents_that_have_vanished_hold_a_quick_machine_up_only_briefly() {
        let (_, whole) = tell(10 * AT_ONCE, Duration::from_millis(1), |number| number % 2 == 0).await;
        assert!(whole <= SHORTEST * 6, "{whole:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_few_slow_links_do_not_lengthen_the_turns_of_others() {
        let turns = Turns::new();
        turns.take(&"slow".into()).await;
        sleep(LONGEST - Duration::from_secs(1)).await;
        turns.end(&"slow".into());
        let start = Instant::now();
        fill(&turns).await;
        turns.take(&"next".into()).await;
        assert_eq!(start.elapsed(), SHORTEST);
    }
}
