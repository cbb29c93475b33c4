use serde_json::json;

use super::*;
use crate::prioritize::scores;
use crate::stage::{assert_holds, merged};

on_every_tracker! {
    rescoring_updates_the_one_comment
    a_result_that_is_no_score_writes_none
    a_rate_limit_is_retried_and_a_bad_token_is_not
}

fn prioritize(place: &Place, result: &Value) -> Output {
    place.run("prioritize", &place.url(1), result, &[])
}

fn rescoring_updates_the_one_comment(new: New) {
    let place = new();
    for effort in [1.0, 0.7] {
        prioritize(&place, &scores(json!(effort))).ok();
    }
    let comment = place.only_comment();
    assert!(comment.find("score: 3.43").unwrap() < comment.find("score: 2.4").unwrap());
    assert_eq!((place.traffic().writes().len(), place.labels().len()), (2, 0));
}

fn a_result_that_is_no_score_writes_none(new: New) {
    let place = new();
    for result in
        [scores(json!(0)), scores(json!("1")), merged(scores(json!(1)), json!({"score": 9}))]
    {
        prioritize(&place, &result).exits(1).says("no valid result");
    }
    assert_holds(&place.issue(1).comments.concat(), &[], &["RICE"]);
}

fn a_rate_limit_is_retried_and_a_bad_token_is_not(new: New) {
    let place = new();
    let attempts = |fault: fn() -> Fault| {
        place.traffic().reset();
        place.traffic().inject(move |call| {
            let is_score = String::from_utf8_lossy(&call.request.body).contains("RICE");
            is_score.then(fault)
        });
        prioritize(&place, &scores(json!(1))).exits(1);
        place.traffic().exchanges().iter().filter(|it| it.status.is_none()).count()
    };
    assert_eq!([attempts(|| Fault::status(401)), attempts(|| Fault::retry_after(0))], [1, 10]);

    place.traffic().reset();
    place.traffic().on_write(1, Fault::retry_after(0));
    prioritize(&place, &scores(json!(1))).ok();
    assert_holds(&place.issue(1).comments.concat(), &["score: 2.4"], &[]);
}

#[test]
fn with_no_boards_a_sweep_takes_the_open_issues_that_lack_our_score() {
    for jira in [None, Some(Deployment::Cloud), Some(Deployment::DataCenter)] {
        let mut place = Place::new(true, jira);
        (2..=5).for_each(|_| place.open("Another"));
        place.close(5);
        place.comment(4, "<!-- harness:prioritize-agent -->\n**RICE score: 9**");
        place.world.set("PRIORITIZE_WIP_LIMIT", "3");
        let why =
            json!({"reasoning": {"reach": "r", "impact": "i", "confidence": "c", "effort": "e"}});
        let agent = crate::triage::submit(&merged(scores(json!(1)), why));
        let forge = if jira.is_some() { "jira" } else { "gitlab" };
        let sweep = || {
            let poll = ["poll", forge, "--project", place.project(), "--schedule", "*/10 * * * *"];
            let runs =
                place.harness(&[&poll[..], &["--command", &agent]].concat()).ok().json()["runs"]
                    .take();
            Vec::from_iter(
                runs.as_array()
                    .unwrap()
                    .iter()
                    .map(|run| run["target"].as_str().unwrap().to_owned()),
            )
        };
        assert_eq!(sweep(), [4, 3, 2].map(|number| place.url(number)));
        assert_eq!(sweep(), [place.url(1)]);
        assert_eq!(sweep(), NOTHING);
        assert_holds(&place.only_comment(), &["score: 2.4"], &[]);
    }
}
