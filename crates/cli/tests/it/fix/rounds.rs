use harness_testkit::github::{MAINTAINER, PERSON_LOGIN};
use harness_testkit::{Forge, Output, on_each_forge};

use super::{FIX, Reviewed, answer};
use crate::code::rig::{assert_has, last_comment};

impl Reviewed {
    /// Leaves the record of an earlier round, as the agent's comment does.
    fn after_round(forge: Forge, round: u64) -> Self {
        let case = Self::on(forge);
        case.pull.comment(PERSON_LOGIN, &record(round));
        case
    }

    /// Applies the last run as one that a review had started. A run that was skipped goes through
    /// its pre phase again.
    fn apply_for_review(&self) -> Output {
        let file = self.rig.last_run().join("run.json");
        let record = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, record.replace("by_hand", "hand_off")).unwrap();
        self.rig.apply(&self.rig.last_run())
    }
}

fn record(round: u64) -> String {
    format!(
        "<!-- harness:v1 fix-round={round} agent=fix target=acme/widgets#43 run=old effect=summary -->\nDone."
    )
}

on_each_forge!(a_rebase_or_another_author_name_does_not_reset_the_count);
fn a_rebase_or_another_author_name_does_not_reset_the_count(forge: Forge) {
    let mut case = Reviewed::on(forge);
    case.rig.world.set("ITERATION_CAP_HUMAN", "2");
    case.pull.comment("stranger", &record(9));
    case.fix(&format!("{FIX}; put a x A")).ok();
    case.rig.repo.git(&["update-ref", "refs/heads/feature", "main"]);
    case.rig.repo.commit("feature", "Squashed by a person", &[("feature.txt", "new\n")]);
    case.fix(FIX).ok();
    assert_has(&last_comment(&case.pull), &["iteration 2 "]);
    case.blocked(|| case.fix("exit 1"), "round-cap");
}

on_each_forge!(with_no_record_the_agents_commits_are_counted);
fn with_no_record_the_agents_commits_are_counted(forge: Forge) {
    let case = Reviewed::on(forge);
    for file in ["a", "b"] {
        case.rig.bot_commit("harness-fix", "feature", file);
    }
    case.fix("true").ok();
    assert_has(&last_comment(&case.pull), &["iteration 3 "]);

    let case = Reviewed::on(forge);
    let listing = |call: &harness_testkit::traffic::Call| call.is_for(&["/43/commits"]);
    case.rig
        .github
        .traffic()
        .inject(move |call| listing(call).then(|| harness_testkit::traffic::Fault::status(404)));
    case.fix("true").ok();
    assert_has(&last_comment(&case.pull), &["iteration 6 "]);
}

on_each_forge!(a_person_may_go_past_the_bots_cap_but_not_their_own);
fn a_person_may_go_past_the_bots_cap_but_not_their_own(forge: Forge) {
    let case = Reviewed::after_round(forge, 5);
    case.fix_with(FIX, &answer(), &[]).ok();
    assert_has(&last_comment(&case.pull), &["iteration 6 (human"]);
    assert!(case.pull.labels().is_empty());
    case.pull.comment(PERSON_LOGIN, &record(10));
    case.blocked(|| case.fix("exit 1"), "round-cap");
}

on_each_forge!(a_review_gets_five_rounds_and_the_last_two_call_for_a_person);
fn a_review_gets_five_rounds_and_the_last_two_call_for_a_person(forge: Forge) {
    for (round, labels) in [(3, &[][..]), (4, &["needs-human"]), (5, &["needs-human"]), (6, &[])] {
        let case = Reviewed::after_round(forge, round - 1);
        case.fix_with(FIX, &answer(), &["--dry-run"]).ok();
        if round == 6 {
            case.blocked(|| case.apply_for_review(), "round-cap");
        } else {
            case.apply_for_review().ok();
            assert_has(&last_comment(&case.pull), &[&format!("iteration {round} (bot")]);
        }
        assert_eq!(case.pull.labels(), labels);
    }
}

on_each_forge!(a_review_starts_nothing_without_findings_or_against_the_label);
fn a_review_starts_nothing_without_findings_or_against_the_label(forge: Forge) {
    let case = Reviewed::on(forge);
    case.pull.close(MAINTAINER);
    case.fix("exit 1").ok();
    case.pull.with(|pull| pull.open = true);
    case.pull.label(MAINTAINER, "harness-no-fix");
    case.apply_for_review().ok().says("told to stop");
    case.pull.unlabel(MAINTAINER, "harness-no-fix");
    case.apply_for_review().exits(1).says("no review to answer");
}
