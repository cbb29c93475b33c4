//! The agents' own tests, run again with the fake GitLab in place of GitHub.

use std::process::Command;

use harness_testkit::Output;

/// `others` names the tests that rest on GitHub's own tokens, routes or features.
fn again(module: &str, others: &[&str]) {
    let list = Output::of(Command::new(std::env::current_exe().unwrap()).arg("--list")).ok().stdout;
    let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
    let (left_out, kept): (Vec<_>, Vec<_>) = names
        .filter(|name| name.starts_with(module))
        .partition(|name| others.iter().any(|other| name.ends_with(other)));
    assert!(left_out.len() == others.len() && !kept.is_empty(), "{left_out:?}");
    let mut tests = Command::new(std::env::current_exe().unwrap());
    Output::of(tests.env("HARNESS_TEST_FORGE", "gitlab").arg("--exact").args(&kept))
        .ok()
        .says(&format!("{} passed", kept.len()));
}

#[test]
fn triage() {
    again(
        "triage::",
        &[
            "a_refused_write_is_finished_by_the_next_apply_which_retracts_the_failure",
            "the_first_format_of_run_directory_still_applies",
            "a_bad_target_is_refused_before_any_request",
            "what_is_missing_is_named",
            "a_duplicate_is_closed_against_an_issue_that_exists",
            "the_built_in_agent_triages_with_any_token_on_either_wire",
        ],
    );
}

#[test]
fn code() {
    again(
        "code::",
        &[
            "the_forges_refusal_of_a_workflow_is_explained",
            "an_apps_token_that_expires_while_the_agent_works_is_replaced_for_the_push",
            "an_issue_becomes_a_labelled_and_assigned_pull_request",
            "under_a_job_token_the_pull_request_says_that_ci_will_not_start",
        ],
    );
}

#[test]
fn review() {
    again("review::", &["a_review_of_our_own_pull_request_still_records_its_verdict"]);
}

#[test]
fn fix() {
    again("fix::", &[]);
}

#[test]
fn prioritize() {
    again("prioritize::", &["a_board_gets_all_five_fields_or_nothing"]);
}

#[test]
fn retro() {
    again("retro::", &[]);
}

#[test]
fn scribe() {
    again("scribe::", &[]);
}

#[test]
fn custom() {
    again(
        "custom::",
        &[
            "every_effect_on_a_pull_request_is_applied",
            "every_effect_on_an_issue_is_applied_once_and_can_name_a_new_one",
        ],
    );
}

#[test]
fn text() {
    again("text::", &[]);
}
