//! Two evaluations side by side, on the cases that both ran.

use std::fmt;

use serde::Serialize;

use crate::results::{CaseResult, Results, Trial};
use crate::stats::{Rate, SIGNIFICANT, mean, p_value};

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

type Pair<'a> = (&'a CaseResult, &'a CaseResult);

impl Comparison {
    pub(crate) fn new(baseline: &Results, now: &Results) -> Self {
        let ran = |case: &&CaseResult| !case.trials.is_empty();
        let pairs: Vec<Pair> = now
            .cases
            .iter()
            .filter(ran)
            .filter_map(|case| Some((baseline.case(case).filter(ran)?, case)))
            .collect();
        let case = |pair: &Pair| CaseDifference {
            case: pair.1.title(),
            pass_rate: Difference::of_rates(&[*pair]),
            cost_usd: [pair.0, pair.1].map(|case| case.mean(Trial::cost)),
            seconds: [pair.0, pair.1].map(|case| case.mean(Trial::seconds)),
        };
        Self {
            baseline: crate::report::subject(baseline),
            left_out: baseline.cases.iter().chain(&now.cases).filter(ran).count() - 2 * pairs.len(),
            pass_rate: Difference::of_rates(&pairs),
            cost_usd: Difference::of_spending(&pairs, Trial::cost),
            seconds: Difference::of_spending(&pairs, Trial::seconds),
            cases: pairs.iter().map(case).collect(),
        }
    }
}

impl Difference {
    fn of_rates(pairs: &[Pair]) -> Self {
        let rates: Vec<_> = pairs.iter().map(|(a, b)| (a.pass_rate, b.pass_rate)).collect();
        Self::new(pairs, |case| case.pass_rate.rate, &rates)
    }

    /// A sign test: each case is a win for the side that spent less on it.
    fn of_spending(pairs: &[Pair], measure: fn(&Trial) -> f64) -> Self {
        let won =
            |a: &CaseResult, b: &CaseResult| Rate::from_iter([a.mean(measure) < b.mean(measure)]);
        let wins: Vec<_> = pairs.iter().map(|(a, b)| (won(a, b), won(b, a))).collect();
        Self::new(pairs, |case| case.mean(measure), &wins)
    }

    fn new(pairs: &[Pair], value: impl Fn(&CaseResult) -> f64, wins: &[(Rate, Rate)]) -> Self {
        let before = mean(pairs.iter().map(|pair| value(pair.0))).unwrap_or_default();
        let after = mean(pairs.iter().map(|pair| value(pair.1))).unwrap_or_default();
        let (p, gain) = (p_value(wins), wins.iter().map(|(a, b)| b.rate - a.rate).sum::<f64>());
        let verdict = match p < SIGNIFICANT {
            true if gain > 0.0 => "better",
            true => "worse",
            false if before == after => "same",
            false => "noise",
        };
        Self { before, after, p, verdict }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verdict {
            "same" => f.write_str("same"),
            "noise" => write!(f, "could be noise (p = {:.2})", self.p),
            verdict if self.p < 0.001 => write!(f, "{verdict} (p < 0.001)"),
            verdict => write!(f, "{verdict} (p = {:.3})", self.p),
        }
    }
}
