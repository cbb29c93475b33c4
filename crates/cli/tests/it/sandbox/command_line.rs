use harness_testkit::Output;

use super::runner::on_both_backends;
use crate::world;

#[test]
fn streams_and_status_pass_through() {
    on_both_backends(|runner| {
        let output = runner.inside("echo out; echo err >&2; exit 7").exits(7);
        assert_eq!((&*output.stdout, &*output.stderr), ("out\n", "err\n"));
        runner.inside("kill -9 $$").exits(137);
        let piped = "echo a | harness sandbox -- sh -c 'cat; echo b >&2; echo c >/dev/stdout' 2>&1";
        assert_eq!(Output::of(&mut runner.host(&["sh", "-c", piped])).ok().stdout, "a\nb\nc\n");
        let cut_short = "harness sandbox -- yes | head -n 1";
        assert_eq!(Output::of(&mut runner.host(&["sh", "-c", cut_short])).ok().stdout, "y\n");
    });
}

#[test]
fn the_working_directory_may_have_any_name() {
    on_both_backends(|runner| {
        runner.write("outside/a b,c:é/file", "found");
        std::os::unix::fs::symlink("../outside/a b,c:é", runner.path("work/link")).unwrap();
        Output::of(&mut runner.sandbox(&["--workdir", "link"], "cat file")).ok().says("found");
    });
}

#[test]
fn bad_usage_is_told_from_a_command_that_cannot_start() {
    let world = world();
    world.run(&["sandbox"]).exits(2);
    world.run(&["sandbox", "--workdir", "absent", "--", "true"]).exits(2).says("absent");
    world.run(&["sandbox", "--workdir", "/", "--", "true"]).exits(2).says("--workdir");
    world.run(&["sandbox", "--timeout", "0", "--", "true"]).exits(2).says("positive");
    world.run(&["sandbox", "--policy", "absent.yaml", "--", "true"]).exits(2).says("absent.yaml");
    world.run(&["sandbox", "--", "no-such-program"]).exits(125).says("no-such-program");
}

#[test]
fn best_effort_forgives_only_a_missing_path() {
    on_both_backends(|runner| {
        runner.policy("landlock: {compatibility: hard_requirement}");
        std::fs::remove_dir(runner.path("shared")).unwrap();
        let policy = runner.path("outside/policy.yaml");
        let run = || runner.world.run(&["sandbox", "--policy", &policy, "--", "true"]);
        run().exits(125).says("best_effort");
        runner.policy("landlock: {compatibility: best_effort}");
        run().ok();
    });
}
