//! The agents' own tests, run again with the fake GitLab in place of GitHub.

use std::process::Command;

use harness_testkit::Output;

/// `others` names the tests that look for something that only GitHub has.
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
fn prioritize() {
    again("prioritize::", &["a_board_gets_all_five_fields_or_nothing"]);
}
