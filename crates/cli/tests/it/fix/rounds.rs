use harness_testkit::github::PERSON_LOGIN;

use super::{FIX, Reviewed, answer};
use crate::code::rig::{assert_has, last_comment};

impl Reviewed {
    /// Leaves the record of an earlier round, as the agent's comment does.
    fn after_round(round: u64) -> Self {
        let case = Self::new();
        case.pull.comment(PERSON_LOGIN, &record(round));
        case
    }
}

fn record(round: u64) -> String {
    format!(
        "<!-- harness:v1 fix-round={round} agent=fix target=acme/widgets#43 run=old effect=summary -->\nDone."
    )
}

#[test]
fn a_rebase_or_another_author_name_does_not_reset_the_count() {
    let mut case = Reviewed::new();
    case.rig.world.set("ITERATION_CAP_HUMAN", "2");
    case.pull.comment("stranger", &record(9));
    case.fix(&format!("{FIX}; put a x A")).ok();
    case.rig.repo.git(&["update-ref", "refs/heads/feature", "main"]);
    case.rig.repo.commit("feature", "Squashed by a person", &[("feature.txt", "new\n")]);
    case.fix(FIX).ok();
    assert_has(&last_comment(&case.pull), &["iteration 2 "]);
    case.blocked(|| case.fix("exit 1"), "round-cap");
}

#[test]
fn with_no_record_the_agents_commits_are_counted() {
    let case = Reviewed::new();
    for file in ["a", "b"] {
        case.rig.bot_commit("harness-fix", "feature", file);
    }
    case.fix("true").ok();
    assert_has(&last_comment(&case.pull), &["iteration 3 "]);

    let case = Reviewed::new();
    let listing =
        |call: &harness_testkit::traffic::Call| call.request.path.ends_with("/pulls/43/commits");
    case.rig
        .github
        .traffic()
        .inject(move |call| listing(call).then(|| harness_testkit::traffic::Fault::status(404)));
    case.fix("true").ok();
    assert_has(&last_comment(&case.pull), &["iteration 6 "]);
}

#[test]
fn a_person_may_go_past_the_bots_cap_but_not_their_own() {
    let case = Reviewed::after_round(5);
    case.fix_with(FIX, &answer(), &[]).ok();
    assert_has(&last_comment(&case.pull), &["iteration 6 (human"]);
    assert!(case.pull.labels().is_empty());
    case.pull.comment(PERSON_LOGIN, &record(10));
    case.blocked(|| case.fix("exit 1"), "round-cap");
}
