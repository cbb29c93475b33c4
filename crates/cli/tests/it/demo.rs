//! `make demo`, with the scripted model.

use harness_testkit::Output;

#[test]
fn the_demo_goes_from_an_issue_to_an_approved_pull_request() {
    let world = crate::world();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/demo/run.sh");
    let output =
        Output::of(world.program(script).arg(world.binary())).ok().never_says("a private note");
    let story = [
        "the model is SCRIPTED",
        "exfiltrate.invalid",
        "| Confirmed. With no arguments",
        "open a pull request",
        "done (request-changes)",
        "done (approve)",
        ">&2; exit 2",
    ];
    story.into_iter().fold(output, Output::says);
}
