//! Two evaluations side by side, on the cases that both ran.

use crate::comparison::{CaseDifference, Comparison, Difference};
use crate::results::{CaseResult, Results, Trial};
use crate::stats::{Rate, SIGNIFICANT, correct, mean, p_value};

/// A busier machine or a colder cache moves every case the same way, which a sign test would take
/// for proof. So a saving below this share is a tie.
const DRIFT: f64 = 0.1;

type Pair<'a> = (&'a CaseResult, &'a CaseResult);

impl Results {
    pub fn compare(&mut self, baseline: &Self) {
        self.comparison = Some(Comparison::new(baseline, self));
    }
}

impl Comparison {
    fn new(baseline: &Results, now: &Results) -> Self {
        let ran = |case: &&CaseResult| !case.trials.is_empty();
        let pairs: Vec<Pair> = now
            .cases
            .iter()
            .filter(ran)
            .filter_map(|case| Some((baseline.case(case).filter(ran)?, case)))
            .collect();
        let mut chances: Vec<f64> = pairs.iter().map(|pair| p_value(&[rates(pair)])).collect();
        // A case that always passed, or never did, could not have shown a difference.
        let varies = |(a, b): (Rate, Rate)| (1..a.of + b.of).contains(&(a.passed + b.passed));
        let tested = chances.iter_mut().zip(&pairs).filter(|(_, pair)| varies(rates(pair)));
        correct(tested.map(|(p, _)| p).collect());
        let case = |(pair, p): (&Pair, f64)| CaseDifference {
            case: pair.1.title(),
            pass_rate: Difference::of_rates(&[*pair], p),
            cost_usd: [pair.0, pair.1].map(|case| case.mean(Trial::cost)),
            seconds: [pair.0, pair.1].map(|case| case.mean(Trial::seconds)),
        };
        let mut cost_usd = Difference::of_spending(&pairs, Trial::cost);
        if pairs.iter().flat_map(|(a, b)| a.trials.iter().chain(&b.trials)).any(Trial::is_unpriced)
        {
            (cost_usd.p, cost_usd.verdict) = (1.0, "unknown");
        }
        Self {
            baseline: baseline.subject(),
            left_out: baseline.cases.iter().chain(&now.cases).filter(ran).count() - 2 * pairs.len(),
            pass_rate: Difference::of_rates(
                &pairs,
                p_value(&Vec::from_iter(pairs.iter().map(rates))),
            ),
            cost_usd,
            seconds: Difference::of_spending(&pairs, Trial::seconds),
            cases: pairs.iter().zip(chances).map(case).collect(),
        }
    }
}

fn rates((before, after): &Pair) -> (Rate, Rate) {
    (before.pass_rate, after.pass_rate)
}

fn means(pairs: &[Pair], value: impl Fn(&CaseResult) -> f64) -> [f64; 2] {
    let before = mean(pairs.iter().map(|pair| value(pair.0)));
    [before, mean(pairs.iter().map(|pair| value(pair.1)))].map(Option::unwrap_or_default)
}

impl Difference {
    fn of_rates(pairs: &[Pair], p: f64) -> Self {
        let [before, after] = means(pairs, |case| case.pass_rate.rate);
        Self::new([before, after], p, if after > before { "better" } else { "worse" })
    }

    /// A sign test: each case is a win for the side that spent clearly less on it.
    fn of_spending(pairs: &[Pair], measure: fn(&Trial) -> f64) -> Self {
        let won = |a: &CaseResult, b: &CaseResult| {
            Rate::from_iter([a.mean(measure) < b.mean(measure) * (1.0 - DRIFT)])
        };
        let wins: Vec<_> = pairs.iter().map(|(a, b)| (won(a, b), won(b, a))).collect();
        let [before, after] = means(pairs, |case| case.mean(measure));
        let lead: f64 = wins.iter().map(|(a, b)| b.rate - a.rate).sum();
        let direction = match (lead > 0.0, after < before) {
            (true, true) => "better",
            (false, false) => "worse",
            _ => "mixed",
        };
        Self::new([before, after], p_value(&wins), direction)
    }

    fn new([before, after]: [f64; 2], p: f64, direction: &'static str) -> Self {
        let verdict = match p < SIGNIFICANT {
            true => direction,
            false if before == after => "same",
            false => "noise",
        };
        Self { before, after, p, verdict }
    }
}
