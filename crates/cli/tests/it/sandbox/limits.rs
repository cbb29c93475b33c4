use harness_testkit::Output;

use super::runner::{on, on_both_backends, on_every_runner};

#[test]
fn a_fork_loop_ends_the_run() {
    on_every_runner(|runner| {
        runner.policy("limits: {processes: 20}");
        runner.inside("probe crowd 60").exits(137).says("limits.processes");
    });
}

#[test]
fn using_too_much_memory_ends_the_run() {
    on_both_backends(|runner| {
        runner.policy("limits: {memory_mb: 48}");
        runner.inside("probe hoard 32 & probe hoard 32").exits(137).says("limits.memory_mb");
    });
}

#[test]
fn no_file_grows_past_the_limit() {
    on_both_backends(|runner| {
        runner.policy("limits: {file_size_mb: 1}");
        runner.inside("head -c 3000000 /dev/zero >big").exits(137).says("limits.file_size_mb");
        assert_eq!(std::fs::metadata(runner.path("work/big")).unwrap().len(), 1 << 20);
    });
}

#[test]
fn a_flood_of_output_ends_the_run() {
    on_both_backends(|runner| {
        runner.policy("limits: {output_mb: 1}");
        let output = runner.inside("yes | head -c 5000000; sleep 60").exits(137);
        assert_eq!(output.stdout.len(), 1 << 20);
        assert!(output.stderr.contains("limits.output_mb"), "{}", output.stderr);
    });
}

#[test]
fn a_socket_that_is_slow_to_close_does_not_hold_up_the_keeper() {
    on("stranger container", "landlock", |runner| {
        // The number is the protocol by which the library asks for the keeper.
        let hand_over = "probe hand-over-lingering 18497";
        let script =
            format!("{hand_over} && probe serve 0 && {hand_over} && echo answered; sleep 60");
        Output::of(&mut runner.sandbox(&["--timeout", "3"], &script)).exits(124).says("answered");
    });
}

#[test]
fn the_limits_hold_when_the_command_has_taken_every_socket() {
    on("stranger container", "landlock", |runner| {
        runner.policy("limits: {processes: 20}");
        let policy = runner.path("outside/policy.yaml");
        let inside = "probe hoard-sockets; probe crowd 25";
        let script =
            format!("ulimit -n 200; harness sandbox --policy {policy} -- sh -c '{inside}'");
        Output::of(&mut runner.host(&["sh", "-c", &script])).exits(137).says("limits.processes");
    });
}
