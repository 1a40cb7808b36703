//! Keeps a storm of heartbeats from taking the manager's time. A node beats at once whenever a
//! container ends, so holding its reply makes its next heartbeat carry several.

use std::sync::Mutex;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use crate::lock;

/// For each of the network's threads.
const REPLIES_A_SECOND: u32 = 10_000;
/// Turns left unused for this long may still be taken, so a short burst is not held.
const BURST: Duration = Duration::from_millis(100);
const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub struct Pace {
    gap: Duration,
    last_turn: Mutex<Instant>,
}

impl Default for Pace {
    fn default() -> Self {
        let threads = Handle::current().metrics().num_workers() as u32;
        Self::new(Duration::from_secs(1) / (REPLIES_A_SECOND * threads), Instant::now())
    }
}

impl Pace {
    fn new(gap: Duration, now: Instant) -> Self {
        Self { gap, last_turn: Mutex::new(now) }
    }

    pub async fn wait_turn(&self) {
        let now = Instant::now();
        let turn = self.take_turn(now);
        if turn > now {
            sleep_until(turn).await;
        }
    }

    fn take_turn(&self, now: Instant) -> Instant {
        let mut turn = lock(&self.last_turn);
        *turn = (*turn + self.gap).clamp(now.checked_sub(BURST).unwrap_or(now), now + LONGEST_HOLD);
        *turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_a_storm_is_held_but_never_for_long() {
        let start = Instant::now();
        let (pace, now) = (Pace::new(Duration::from_millis(1), start), start + BURST * 10);
        let holds = Vec::from_iter((0..1000).map(|_| (pace.take_turn(now) - now).as_millis()));
        assert_eq!([holds[0], holds[100], holds[150], holds[999]], [0, 0, 50, 250]);
    }
}
