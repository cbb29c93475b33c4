//! How an evaluation differs from its baseline.

use std::fmt;

use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Comparison {
    pub baseline: String,
    /// Cases that only one side ran.
    pub left_out: usize,
    pub pass_rate: Difference,
    /// The mean of a trial, as is `seconds`.
    pub cost_usd: Difference,
    pub seconds: Difference,
    pub cases: Vec<CaseDifference>,
}

#[derive(Serialize)]
pub(crate) struct CaseDifference {
    pub case: String,
    pub pass_rate: Difference,
    pub cost_usd: [f64; 2],
    pub seconds: [f64; 2],
}

#[derive(Serialize)]
pub(crate) struct Difference {
    pub before: f64,
    pub after: f64,
    pub p: f64,
    pub verdict: &'static str,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verdict {
            "same" | "unknown" => f.write_str(self.verdict),
            "noise" => write!(f, "could be noise (p = {:.2})", self.p),
            verdict if self.p < 0.001 => write!(f, "{verdict} (p < 0.001)"),
            verdict => write!(f, "{verdict} (p = {:.3})", self.p),
        }
    }
}
