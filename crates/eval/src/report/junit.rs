//! Results for a CI system. A missed threshold, and an evaluation that broke off, are tests too.

use harness_record::html::Text;

use super::{caveat, remarks};
use crate::results::{Results, Trial, Verdict};

struct Test {
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`, and why.
    fault: Option<(&'static str, String)>,
}

pub fn junit(results: &Results) -> String {
    let mut xml = String::from(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"harness eval\">\n",
    );
    for summary in &results.suites {
        let cases = results.cases_of(&summary.agent).map(|case| {
            let faults = case.faults();
            let lines: Vec<_> =
                faults.iter().map(|it| format!("{}: {}", it.judge, it.message)).collect();
            let fault = match faults.iter().any(|it| it.verdict == Verdict::Fail) {
                _ if case.passed => None,
                _ if case.trials.is_empty() => {
                    Some(("skipped", case.reason.clone().unwrap_or_default()))
                }
                failed => Some((if failed { "failure" } else { "error" }, lines.join("\n"))),
            };
            Test { name: case.name.clone(), seconds: case.mean(Trial::seconds), fault }
        });
        let missed =
            summary.judges.iter().filter(|tally| tally.met == Some(false)).map(|tally| Test {
                name: format!("threshold {}", tally.judge),
                seconds: 0.0,
                fault: Some(("failure", format!("{}; {}", tally.pass_rate, remarks(tally)))),
            });
        xml += &suite(&summary.agent, &cases.chain(missed).collect::<Vec<_>>(), caveat(results));
    }
    if let Some(error) = &results.error {
        let test = Test {
            name: "runs to its end".into(),
            seconds: 0.0,
            fault: Some(("error", error.clone())),
        };
        xml += &suite("harness eval", &[test], None);
    }
    xml + "</testsuites>\n"
}

fn suite(name: &str, tests: &[Test], note: Option<&str>) -> String {
    let count =
        |tag| tests.iter().filter(|test| test.fault.as_ref().is_some_and(|it| it.0 == tag)).count();
    let (name, [failures, errors, skipped]) =
        (Text(name), ["failure", "error", "skipped"].map(count));
    let mut xml = format!(
        "<testsuite name=\"{name}\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\">\n",
        tests.len()
    );
    for test in tests {
        xml += &format!(
            "<testcase classname=\"{name}\" name=\"{}\" time=\"{:.3}\">",
            Text(&test.name),
            test.seconds
        );
        if let Some((tag, why)) = &test.fault {
            let first = Text(why.lines().next().unwrap_or_default());
            xml += &format!("<{tag} message=\"{first}\">{}</{tag}>", Text(why));
        }
        xml += "</testcase>\n";
    }
    xml.extend(note.map(|note| format!("<system-out>{note}</system-out>\n")));
    xml + "</testsuite>\n"
}
