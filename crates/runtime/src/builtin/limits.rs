//! How much time and budget is left, so that an agent hands in its work before either ends. The
//! supervisor and the gateway do the enforcing.

use std::cell::Cell;
use std::time::{Duration, Instant};

pub(super) struct Limits {
    start: Instant,
    timeout: Duration,
    /// As the gateway last estimated it.
    pub(super) turns_left: Cell<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Pressure {
    None,
    Soon,
    Now,
}

impl Limits {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { start: Instant::now(), timeout, turns_left: Cell::new(u64::MAX) }
    }

    pub(super) fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }

    /// The longest that a tool may take and still leave time to hand in.
    pub(super) fn tool_time(&self) -> Duration {
        let left = self.time_left();
        left.saturating_sub(self.timeout / 10).max(left / 3)
    }

    /// A sub-agent feels it earlier, which leaves its parent enough to use the report.
    pub(super) fn pressure(&self, sub_agent: bool) -> Pressure {
        let (soon, now) = if sub_agent { ((16, 0.3), (8, 0.2)) } else { ((5, 0.15), (1, 0.05)) };
        let below = |(turns, share): (u64, f64)| {
            self.turns_left.get() <= turns || self.time_left() <= self.timeout.mul_f64(share)
        };
        match (below(now), below(soon)) {
            (true, _) => Pressure::Now,
            (_, true) => Pressure::Soon,
            _ => Pressure::None,
        }
    }

    /// Whether all that remains must go to the main agent.
    pub(super) fn reserved(&self) -> bool {
        self.turns_left.get() <= 2 || self.time_left() <= self.timeout / 10
    }
}
