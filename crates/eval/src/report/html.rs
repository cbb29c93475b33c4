//! Results as one page: the suites, their judges, and every trial with its transcript.

use harness_record::html::{self, Text};

use super::{caveat, compared, conclusion, headline, remarks};
use crate::comparison::Comparison;
use crate::results::{CaseResult, Results, Summary, Trial, Verdict};
use crate::stats::Rate;

pub fn html(results: &Results) -> String {
    let banner =
        |class: &str, text: &str| format!("<p class=\"banner {class}\">{}</p>\n", Text(text));
    let mut body = format!("<p class=\"dim\">{}</p>\n", Text(results.subject()));
    body += &banner(class(results.passed), &headline(results));
    body.extend(results.error.as_deref().map(|error| banner("fail", error)));
    body.extend(caveat(results).map(|caveat| banner("warn", caveat)));

    let most =
        |measure: fn(&Summary) -> f64| results.suites.iter().map(measure).fold(1e-9, f64::max);
    let (cost, seconds) = (most(|suite| suite.cost_usd), most(|suite| suite.seconds));
    body += "<table><tr><th>Suite<th colspan=\"2\">Pass rate, with its 95% interval<th>Cost of a trial<th>Time of a trial\n";
    for (index, suite) in results.suites.iter().enumerate() {
        body += &format!(
            "<tr><td><a href=\"#suite-{index}\">{}</a>{}<td>{} ${:.3}<td>{} {:.1} s\n",
            Text(&suite.agent),
            rate_cells(suite.pass_rate, suite.passed),
            bar(suite.cost_usd / cost),
            suite.cost_usd,
            bar(suite.seconds / seconds),
            suite.seconds,
        );
    }
    body += "</table>\n";
    body.extend(results.comparison.as_ref().map(comparison));
    for (index, suite) in results.suites.iter().enumerate() {
        body += &format!("<h2 id=\"suite-{index}\">{}</h2>\n", Text(&suite.agent));
        body += "<table><tr><th>Judge<th colspan=\"2\">Pass rate<th>\n";
        for tally in &suite.judges {
            let cells =
                rate_cells(tally.pass_rate, tally.met.unwrap_or(tally.pass_rate.rate == 1.0));
            body += &format!(
                "<tr><td>{}{cells}<td class=\"long\">{}\n",
                Text(&tally.judge),
                remarks(tally)
            );
        }
        body += "</table>\n<h3>Cases</h3>\n";
        body.extend(results.cases_of(&suite.agent).map(case));
    }
    html::page("Evaluation", &body)
}

fn class(passed: bool) -> &'static str {
    if passed { "pass" } else { "fail" }
}

fn bar(share: f64) -> String {
    format!(
        "<svg class=\"dim\" width=\"100\" height=\"10\" aria-hidden=\"true\">\
         <rect width=\"100%\" height=\"10\" opacity=\".08\"/><rect width=\"{:.1}%\" height=\"10\" opacity=\".5\"/></svg>",
        share * 100.0
    )
}

/// A bar for the rate with a line for its interval, and the same in figures.
fn rate_cells(rate: Rate, good: bool) -> String {
    let [share, low, span] = [rate.rate, rate.low, rate.high - rate.low].map(|it| it * 100.0);
    let class = if rate.of == 0 { "dim" } else { class(good) };
    format!(
        "<td><svg class=\"{class}\" width=\"220\" height=\"14\" aria-hidden=\"true\">\
         <rect width=\"100%\" height=\"14\" opacity=\".08\"/><rect width=\"{share:.1}%\" height=\"14\" opacity=\".35\"/>\
         <rect x=\"{low:.1}%\" y=\"6\" width=\"{span:.1}%\" height=\"2\"/></svg><td>{rate}"
    )
}

fn comparison(comparison: &Comparison) -> String {
    let row = |(index, cells): (usize, [String; 5])| {
        let tag = if index == 0 { "th" } else { "td" };
        let class = match cells[2].split(' ').next() {
            Some("better") => "pass",
            Some("worse") => "fail",
            _ => "",
        };
        let cells: String = cells.iter().map(|cell| format!("<{tag}>{}", Text(cell))).collect();
        format!("<tr class=\"{class}\">{cells}\n")
    };
    let rows: String = compared(comparison).into_iter().enumerate().map(row).collect();
    format!("<h2>Baseline</h2>\n<p>{}</p>\n<table>{rows}</table>\n", Text(conclusion(comparison)))
}

fn case(case: &CaseResult) -> String {
    let class = if case.trials.is_empty() { "warn" } else { class(case.passed) };
    let rate = if case.trials.len() > 1 { case.pass_rate.to_string() } else { String::new() };
    let mut page = format!(
        "<details{}><summary><b class=\"{class}\">{}</b> {} <span class=\"dim\">{rate} {}</span></summary>\n\
         <div class=\"inset\"><p class=\"dim\">{}</p>\n",
        if case.status == "failed" { " open" } else { "" },
        case.status,
        Text(&case.name),
        Text(case.reason.as_deref().unwrap_or_default()),
        Text(&case.description),
    );
    let shown = case.trials.iter().position(|trial| !trial.passed).unwrap_or(0);
    page.extend(
        case.trials.iter().enumerate().map(|(index, it)| trial(index + 1, it, index == shown)),
    );
    page + "</div></details>\n"
}

fn trial(number: usize, trial: &Trial, open: bool) -> String {
    let word = |key: &str| Text(trial.run[key].as_str().unwrap_or_default());
    let mut page = format!(
        "<details{}><summary><b class=\"{}\">Trial {number}</b> {} ({}) <span class=\"dim\">{} turns, ${:.3}, {:.1} s</span></summary>\n<table>",
        if open { " open" } else { "" },
        class(trial.passed),
        word("status"),
        word("reason"),
        Text(&trial.run["usage"]["turns"]),
        trial.cost(),
        trial.seconds(),
    );
    for judgement in &trial.judgements {
        let verdict = match judgement.verdict {
            Verdict::Pass => "<td class=\"pass\">pass",
            Verdict::Fail => "<td class=\"fail\">fail",
            Verdict::Error => "<td class=\"warn\">error",
        };
        let score = judgement.score.map(|score| format!("Score {score}. ")).unwrap_or_default();
        page += &format!(
            "<tr><td>{}{verdict}<td class=\"long\">{score}{}\n",
            Text(&judgement.judge),
            Text(&judgement.message)
        );
    }
    page += "</table>\n<h4>Writes</h4>\n";
    for effect in trial.run["effects"].as_array().into_iter().flatten() {
        let mut fields = effect.as_object().cloned().unwrap_or_default();
        let mut take = |key| fields.shift_remove(key).and_then(|it| it.as_str().map(str::to_owned));
        let (kind, on, body, _) = (take("kind"), take("on"), take("body"), take("key"));
        let label = format!("{} on {}", kind.unwrap_or_default(), on.unwrap_or_default());
        let content =
            format!("{}\n\n{}", body.unwrap_or_default(), serde_json::Value::from(fields));
        page += &html::folded("", &label, content.trim());
    }
    format!("{page}<h4>Transcript</h4>\n{}</details>\n", html::transcript(&trial.transcript))
}
