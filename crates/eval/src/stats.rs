//! Intervals and tests that hold at the small counts of an evaluation.

use std::fmt;

use serde::Serialize;

/// The normal quantile of a 95% interval.
const Z: f64 = 1.959_964;
pub(crate) const SIGNIFICANT: f64 = 0.05;

/// A pass rate with its 95% Wilson interval.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Rate {
    pub passed: usize,
    pub of: usize,
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

impl FromIterator<bool> for Rate {
    fn from_iter<I: IntoIterator<Item = bool>>(trials: I) -> Self {
        let (passed, of) =
            trials.into_iter().fold((0, 0), |(passed, of), ok| (passed + usize::from(ok), of + 1));
        let (k, n) = (passed as f64, of as f64);
        let rate = k / n.max(1.0);
        let centre = (k + Z * Z / 2.0) / (n + Z * Z);
        let half = Z / (n + Z * Z) * (n * rate * (1.0 - rate) + Z * Z / 4.0).sqrt();
        Self { passed, of, rate, low: (centre - half).max(0.0), high: (centre + half).min(1.0) }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rate, low, high] = [self.rate, self.low, self.high].map(|share| share * 100.0);
        match self.of {
            0 => f.write_str("-"),
            of => write!(f, "{}/{of} {rate:.0}% ({low:.0}-{high:.0})", self.passed),
        }
    }
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The two-sided chance of so uneven a split if, within each pair, both sides were alike.
///
/// With one pair this is Fisher's exact test, and with one trial a side McNemar's.
pub(crate) fn p_value(pairs: &[(Rate, Rate)]) -> f64 {
    let choose = |n: usize, k: usize| match n.checked_sub(k) {
        Some(rest) => (1..=k).map(|i| (rest + i) as f64 / i as f64).product(),
        None => 0.0,
    };
    // The chance of each total of passes on the second side.
    let mut chances = vec![1.0];
    for (a, b) in pairs {
        let passes = a.passed + b.passed;
        let mut next = vec![0.0; chances.len() + passes];
        for k in 0..=passes {
            let chance: f64 =
                choose(b.of, k) * choose(a.of, passes - k) / choose(a.of + b.of, passes);
            next[k..].iter_mut().zip(&chances).for_each(|(next, so_far)| *next += so_far * chance);
        }
        chances = next;
    }
    let seen: usize = pairs.iter().map(|(_, b)| b.passed).sum();
    let tails = [&chances[..=seen], &chances[seen..]].map(|tail| tail.iter().sum::<f64>());
    (2.0 * tails[0].min(tails[1])).min(1.0)
}

/// Benjamini and Hochberg's correction: among many cases, chance alone gives some a small p.
pub(crate) fn correct(mut values: Vec<&mut f64>) {
    values.sort_by(|a, b| a.total_cmp(b));
    let (count, mut least) = (values.len() as f64, 1.0_f64);
    for (index, p) in values.into_iter().enumerate().rev() {
        least = least.min(*p * count / (index + 1) as f64);
        *p = least;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(passed: usize, of: usize) -> Rate {
        (0..of).map(|trial| trial < passed).collect()
    }

    #[test]
    fn intervals_are_wilsons() {
        assert_eq!(rate(8, 10).to_string(), "8/10 80% (49-94)");
        assert_eq!(rate(5, 5).to_string(), "5/5 100% (57-100)");
        assert_eq!(rate(0, 20).to_string(), "0/20 0% (0-16)");
    }

    #[test]
    fn the_test_is_exact() {
        let near = |found: f64, expected: f64| assert!((found - expected).abs() < 1e-9, "{found}");
        near(p_value(&[(rate(0, 5), rate(5, 5))]), 2.0 / 252.0);
        near(p_value(&[(rate(3, 4), rate(1, 4))]), 34.0 / 70.0);
        let (up, down, level) =
            ((rate(0, 1), rate(1, 1)), (rate(1, 1), rate(0, 1)), (rate(1, 1), rate(1, 1)));
        near(p_value(&[vec![up; 7], vec![down], vec![level; 30]].concat()), 18.0 / 256.0);
        near(p_value(&[level; 3]), 1.0);
    }
}
