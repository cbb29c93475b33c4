use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use harness_testkit::Output;

use super::runner::{on_both_backends, on_every_runner};

#[test]
fn nothing_outside_the_policy_can_be_read() {
    on_every_runner(|runner| {
        let secret = runner.write("outside/secret", "canary");
        let in_home = runner.write("home/.netrc", "canary");
        let in_tmp = runner.write("tmp/other-job", "canary");
        symlink(&secret, runner.path("work/link")).unwrap();
        runner.denies(&[
            format!("cat {secret}"),
            format!("cat {in_home}"),
            format!("cat {in_tmp}"),
            format!("ls {}", runner.path("outside")),
            format!("cat /proc/self/root{secret}"),
            format!("probe link {secret} stolen"),
            "cat link".into(),
            "cat ../outside/secret".into(),
        ]);
    });
}

#[test]
fn nothing_outside_the_writable_folders_can_be_changed() {
    on_every_runner(|runner| {
        let mut probes = Vec::new();
        for folder in ["shared", "outside"] {
            let file = runner.write(&format!("{folder}/file"), "content");
            symlink(&file, runner.path(&format!("work/{folder}"))).unwrap();
            for change in
                ["write", "truncate", "open-truncating", "chmod", "fchmod", "chown", "touch"]
            {
                probes.push(format!("probe {change} {file}"));
                probes.push(format!("probe {change} {folder}"));
            }
            probes.push(format!("probe write {file}.new"));
            probes.push(format!("mkdir {file}.d"));
            probes.push(format!("probe link {file} {folder}.link"));
            probes.push(format!("probe rename {file} {file}.moved"));
            probes.push(format!("probe remove {}", runner.write(&format!("{folder}/other"), "")));
        }
        runner.denies(&probes);
    });
}

#[test]
fn the_working_directory_is_written_in_place() {
    on_every_runner(|runner| {
        runner.write("shared/input", "hello");
        let changes = "for how in chmod fchmod chown truncate touch; do probe $how copy; done";
        runner
            .inside(&format!(
                "set -e; cp ../shared/input copy; {changes}; ln -s copy link; touch -h link"
            ))
            .ok();
        let copy = fs::metadata(runner.path("work/copy")).unwrap();
        assert_eq!((copy.mode() & 0o777, copy.mtime(), copy.len()), (0o640, 7, 1));
    });
}

#[test]
fn home_and_tmpdir_are_private_and_removed() {
    on_every_runner(|runner| {
        let script =
            "set -e; mkdir -p ~/a/b; touch ~/a/b/c $TMPDIR/d; chmod 0 ~/a/b ~/a; echo $HOME";
        let output = runner.inside(script).ok();
        assert_ne!(output.stdout.trim(), runner.path("home"));
        for folder in ["home", "tmp", "work"] {
            assert_eq!(fs::read_dir(runner.path(folder)).unwrap().count(), 0, "{folder}");
        }
    });
}

#[test]
fn any_user_can_commit() {
    on_every_runner(|runner| {
        let script =
            "git init -q && echo a >a && git add a && git commit -qm one && git log --format=%an";
        assert_eq!(runner.inside(script).ok().stdout, "harness\n");
    });
}

#[test]
fn toolchains_in_the_home_run_without_exposing_it() {
    on_both_backends(|runner| {
        runner.script(
            "home/.cargo/bin/cargo",
            "#!/bin/sh\nexec $RUSTUP_HOME/toolchains/stable/cargo",
        );
        runner.script("home/.rustup/toolchains/stable/cargo", "#!/bin/sh\necho rust");
        runner.script("home/.nvm/v22/lib/npm", "#!/bin/sh\necho node");
        fs::create_dir(runner.path("home/.nvm/v22/bin")).unwrap();
        symlink("../lib/npm", runner.path("home/.nvm/v22/bin/npm")).unwrap();
        runner.script("outside/cache/go/1.25/go", "#!/bin/sh\necho go");
        runner.script("home/.local/bin/mine", "");
        let folders = ["home", "home/.cargo/bin", "home/.nvm/v22/bin", "home/.local/bin", "tools"];
        let path = folders.map(|folder| runner.path(folder)).join(":");
        let cache = runner.path("outside/cache");
        runner.world.set("PATH", format!("{path}:/usr/bin:/bin")).set("RUNNER_TOOL_CACHE", cache);

        let output = runner.inside("cargo && npm && $RUNNER_TOOL_CACHE/go/1.25/go").ok();
        assert_eq!(output.stdout, "rust\nnode\ngo\n");
        let secrets =
            [".cargo/credentials.toml", ".local/share/keyring", ".nvm/v22/etc/npmrc", ".netrc"];
        let read = secrets
            .map(|name| format!("grep canary {}", runner.write(&format!("home/{name}"), "canary")));
        runner.denies(&read);
        runner.denies(&[format!("probe write {}", runner.path("home/.cargo/bin/cargo"))]);
    });
}

#[test]
fn a_read_only_path_inside_a_writable_one_is_enforced_or_refused() {
    on_both_backends(|runner| {
        let frozen = runner.write("work/frozen", "kept");
        let policy = fs::read_to_string(runner.path("outside/policy.yaml")).unwrap();
        runner.write("outside/policy.yaml", &policy.replace("/etc,", &format!("/etc, {frozen},")));
        let output = runner.inside("probe write frozen");
        match runner.backend {
            "namespaces" => output.exits(1).says("Read-only"),
            _ => output.exits(125).says("needs the namespace backend").says(&frozen),
        };
    });
}

#[test]
fn a_file_given_as_input_cannot_be_changed() {
    on_every_runner(|runner| {
        let input = runner.write("outside/input", "kept");
        let script = "cat; probe truncate /proc/self/fd/0; probe touch /proc/self/fd/0; true";
        let output = Output::of(runner.sandbox(&[], script).stdin(fs::File::open(&input).unwrap()));
        assert_eq!(output.ok().stdout, "kept");
        let after = fs::metadata(input).unwrap();
        assert!(after.len() == 4 && after.mtime() != 7);
    });
}

#[test]
fn a_known_secret_in_a_shared_folder_is_hidden() {
    on_every_runner(|runner| {
        let secret = runner.write("shared/cargo/credentials.toml", "canary");
        runner.write("shared/cargo/env", "beside");
        let cargo_home = runner.path("shared/cargo");
        runner.world.set("CARGO_HOME", cargo_home);
        runner.inside("cat ../shared/cargo/env").ok().says("beside");
        runner.denies(&[format!("cat {secret}")]);
    });
}
