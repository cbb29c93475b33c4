//! Results as a terminal table, JUnit and a page.

mod html;
mod junit;
mod table;

use std::path::Path;

use harness_model::Error;

pub use self::html::html;
pub use self::junit::junit;
pub use self::table::table;
use crate::comparison::Comparison;
use crate::results::{JSON, Results, Tally, Trial};

/// Writes every kind of report into a folder.
pub fn save(results: &Results, dir: &Path) -> Result<(), Error> {
    crate::write(&dir.join(JSON), serde_json::to_vec(results).map_err(Error::failed)?)?;
    crate::write(&dir.join("junit.xml"), junit(results))?;
    crate::write(&dir.join("report.html"), html(results))
}

fn caveat(results: &Results) -> Option<&'static str> {
    match (results.measures_model, results.setup.scripted) {
        (true, _) => None,
        (_, true) => Some(
            "Scripted: this tests the harness and the judges, and measures no model. Model judges were left out.",
        ),
        (_, false) => Some("No model was called, so this measures no model."),
    }
}

fn headline(results: &Results) -> String {
    let count = |status| results.cases.iter().filter(|case| case.status == status).count();
    let judging = results.trials().flat_map(|trial| &trial.judgements).map(|it| it.cost_usd);
    let cost =
        results.trials().map(|trial| trial.cost()).chain(judging).fold(0.0, |sum, it| sum + it);
    let unpriced = results.trials().any(Trial::is_unpriced);
    let unknown = if unpriced { ", but for a model with no listed price" } else { "" };
    format!(
        "{}: {} passed, {} failed, {} not run; ${cost:.2} with the judges{unknown}",
        match results.passed {
            true if count("failed") > 0 => "Passed on thresholds",
            true => "Passed",
            false => "Failed",
        },
        count("passed"),
        count("failed"),
        count("not-run"),
    )
}

/// A judge's mean, errors and threshold, in words.
fn remarks(tally: &Tally) -> String {
    let mean = tally.mean.map(|mean| format!("mean {mean:.2}"));
    let errors = Some(tally.errors).filter(|it| *it > 0).map(|it| format!("could not run in {it}"));
    let threshold = tally.threshold.map(|floor| {
        let rate = floor.min_pass_rate.map(|rate| format!("{:.0}%", rate * 100.0));
        let floors: Vec<_> =
            rate.into_iter().chain(floor.min_mean.map(|it| format!("mean {it}"))).collect();
        format!(
            "{} the threshold of {}",
            match tally.met {
                Some(true) => "meets",
                Some(false) => "misses",
                None => "judged nothing, so was not held to",
            },
            floors.join(" and ")
        )
    });
    mean.into_iter().chain(errors).chain(threshold).collect::<Vec<_>>().join("; ")
}

/// A heading, each case, and then all of them together.
fn compared(comparison: &Comparison) -> Vec<[String; 5]> {
    let percent =
        |before: f64, after: f64| format!("{:.0}% → {:.0}%", before * 100.0, after * 100.0);
    let cost = |[before, after]: [f64; 2]| format!("${before:.3} → ${after:.3}");
    let time = |[before, after]: [f64; 2]| format!("{before:.1} s → {after:.1} s");
    let Comparison { pass_rate, cost_usd, seconds, cases, .. } = comparison;
    let mut rows = vec![["case", "pass rate", "difference", "cost", "time"].map(String::from)];
    rows.extend(cases.iter().map(|it| {
        let rate = percent(it.pass_rate.before, it.pass_rate.after);
        [it.case.clone(), rate, it.pass_rate.to_string(), cost(it.cost_usd), time(it.seconds)]
    }));
    rows.push([
        format!("all {} in common", cases.len()),
        percent(pass_rate.before, pass_rate.after),
        pass_rate.to_string(),
        cost([cost_usd.before, cost_usd.after]),
        time([seconds.before, seconds.after]),
    ]);
    rows
}

fn conclusion(
    Comparison { baseline, pass_rate, cost_usd, seconds, left_out, cases }: &Comparison,
) -> String {
    let left_out = Some(left_out)
        .filter(|it| **it > 0)
        .map(|it| format!(" Cases that only one side ran are left out: {it}."));
    match cases.len() {
        0 => format!("No case ran both here and in the baseline ({baseline})."),
        _ => format!(
            "Against the baseline ({baseline}): pass rate {pass_rate}; cost {cost_usd}; time {seconds}.{}",
            left_out.unwrap_or_default()
        ),
    }
}
