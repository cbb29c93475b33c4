//! Timing, and the lines of the report.

use std::time::{Duration, Instant};

/// The median of `runs` samples, after one that warms the caches.
pub(crate) fn median(runs: usize, mut sample: impl FnMut() -> Duration) -> Duration {
    sample();
    let mut samples: Vec<Duration> = (0..runs).map(|_| sample()).collect();
    samples.sort();
    samples[runs / 2]
}

pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub(crate) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    AtMost(f64),
    AtLeast(f64),
    /// A figure with no target, such as a peer's.
    None,
}

pub(crate) fn report(what: &str, value: f64, unit: &str, goal: Goal) {
    let verdict = |met| if met { "met" } else { "MISSED" };
    let goal = match goal {
        Goal::AtMost(limit) => format!("target <= {limit}: {}", verdict(value <= limit)),
        Goal::AtLeast(limit) => format!("target >= {limit}: {}", verdict(value >= limit)),
        Goal::None => String::new(),
    };
    let digits = if value.fract() == 0.0 { 0 } else { 2 };
    println!("{what:<64} {value:>10.digits$} {unit:<8} {goal}");
}
