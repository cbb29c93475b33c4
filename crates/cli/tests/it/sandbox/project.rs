//! Tools and their settings, and what `harness sandbox` leaves in a project.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use harness_testkit::{Output, World};

use super::runner::{on, on_both_backends, on_every_runner};
use crate::world;

#[test]
fn a_tools_settings_read_as_empty_wherever_they_are() {
    on_every_runner(|runner| {
        let files = [
            "node/etc/npmrc",
            "node/lib/node_modules/npm/npmrc",
            "node/etc/gitconfig",
            "named-by-npm/etc/npmrc",
            "cache/python/3.13/x64/pip.conf",
            "xdg/uv/uv.toml",
            "cargo/config.toml",
            "maven/conf/settings.xml",
            "gradle/init.d/mirror.gradle",
            "bundle/config",
        ];
        let files = files.map(|name| runner.write(&format!("shared/{name}"), "canary"));
        runner.write("shared/node/bin/beside", "visible");
        runner
            .write("home/.npmrc", &format!("prefix = {}\r\n", runner.path("shared/named-by-npm")));
        for (variable, folder) in [
            ("RUNNER_TOOL_CACHE", "cache"),
            ("XDG_CONFIG_DIRS", "xdg"),
            ("CARGO_HOME", "cargo"),
            ("MAVEN_HOME", "maven"),
            ("GRADLE_USER_HOME", "gradle"),
            ("BUNDLE_APP_CONFIG", "bundle"),
        ] {
            let folder = runner.path(&format!("shared/{folder}"));
            runner.world.set(variable, folder);
        }
        let path =
            format!("{}:{}:/usr/bin:/bin", runner.path("tools"), runner.path("shared/node/bin"));
        runner.world.set("PATH", path);
        let read = format!("cat {} ../shared/node/bin/beside", files.join(" "));
        assert_eq!(runner.inside(&read).ok().stdout, "<settings/>\nvisible");
        runner.inside(&format!("LD_PRELOAD= {read}")).says("visible").never_says("canary");
    });
}

#[test]
fn a_link_on_path_is_followed_unless_the_sandbox_could_have_made_it() {
    on_both_backends(|runner| {
        runner
            .script("outside/go/bin/go", "#!/bin/sh\ncat $(dirname $(readlink -f $0))/../lib/data");
        runner.write("outside/go/lib/data", "found");
        let secret = runner.write("outside/go/secret", "canary");
        let planted = runner.script("outside/private/bin/script", "canary");
        runner.write("outside/private/lib/data", "canary");
        for (link, target) in [
            ("outside/env/bin/go", "../../alternatives/go"),
            ("outside/alternatives/go", "../go/bin/go"),
            ("outside/env/bin/secret", &secret),
            ("work/venv/bin/script", &planted),
            ("work/venv/lib", "../../outside/private/lib"),
        ] {
            let link = runner.world.root().join(link);
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(target, link).unwrap();
        }
        let path =
            ["outside/env/bin", "work/venv/bin", "tools"].map(|it| runner.path(it)).join(":");
        runner.world.set("PATH", format!("{path}:/usr/bin:/bin"));
        assert_eq!(runner.inside("go").ok().stdout, "found");
        runner.denies(&[&secret, &planted, "venv/lib/data"].map(|path| format!("cat {path}")));
    });
}

#[test]
fn scratch_folders_go_under_the_runners_own() {
    let mut world = world();
    let folder = world.write("../runner/marker", "").with_file_name("").canonicalize().unwrap();
    world.unset("TMPDIR").set("RUNNER_TEMP", &folder);
    world.run(&["sandbox", "--", "printenv", "HOME"]).ok().says(&format!("{}/", folder.display()));
}

#[test]
fn each_project_keeps_its_own_downloads() {
    let mut world = world();
    world.write("a/file", "");
    world.write("b/file", "");
    let seen = |world: &World, flags: &[&str]| {
        let script = "cat ~/.npm/seen ~/seen 2>/dev/null; mkdir -p ~/.npm; echo -n x | tee -a ~/seen >>~/.npm/seen";
        let start = ["sandbox", "--provider", "package-registries"];
        world.run(&[&start, flags, &["--", "sh", "-c", script]].concat()).ok().stdout
    };
    let runs = ["a", "a", "b", "a"].map(|folder| seen(&world, &["--workdir", folder]));
    assert_eq!(runs, ["", "x", "", "xx"]);
    assert_eq!(seen(&world, &["--workdir", "a", "--no-cache"]), "");
    let every = "for dir in ~/.cache ~/.cargo/git ~/.gradle/caches $GOMODCACHE; do mkdir -p $dir; echo -n y >>$dir/seen; cat $dir/seen; done";
    let start = ["sandbox", "--provider", "package-registries", "--workdir", "b"];
    let runs = [0; 2].map(|_| world.run(&[&start[..], &["sh", "-c", every]].concat()).ok().stdout);
    assert_eq!(runs, ["y".repeat(4), "y".repeat(8)]);
    // What was installed is there for a command with no network, and a project with nothing gets no folder.
    let offline =
        |folder| world.run(&["sandbox", "--workdir", folder, "sh", "-c", "cat ~/.npm/seen"]);
    assert_eq!(offline("a").ok().stdout, "xxx");
    offline(".").exits(1);
    assert_eq!(world.root().join("home/.cache/harness/sandbox").read_dir().unwrap().count(), 2);
    // There the command could redirect the cache itself.
    assert_eq!([0; 2].map(|_| seen(&world, &["--workdir", "../home"])), ["", ""]);
    world.set("GITLAB_CI", "true");
    assert_eq!(seen(&world, &["--workdir", "a"]), "");
}

#[test]
fn a_projects_commands_have_the_same_home_in_turn_and_the_same_cache_at_once() {
    let world = world();
    world.write("a/file", "");
    let start = ["sandbox", "--provider", "package-registries", "--workdir", "a", "sh", "-c"];
    let words =
        [&start[..], &["echo $HOME $XDG_CACHE_HOME; ls -A $TMPDIR; touch $TMPDIR/old; cat"]]
            .concat();
    let first = world.run(&words).ok().stdout;
    let mut second = world.program(world.binary());
    let mut second =
        second.args(&words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(second.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, first);
    let third = world.run(&words).ok().stdout;
    let [(home, cache), (other_home, same_cache)] =
        [&first, &third].map(|it| it.split_once(' ').unwrap());
    assert!(home != other_home && cache == same_cache, "{first} {third}");
    // It has no time to remove its folders.
    second.kill().and_then(|()| second.wait()).unwrap();
    assert_eq!(world.run(&words).ok().stdout, first);
}

#[test]
fn an_installations_settings_read_as_empty_though_their_folder_is_not_shared() {
    on("stranger container", "landlock", |runner| {
        let files = ["etc/gemrc", "etc/gitconfig"]
            .map(|it| runner.write(&format!("outside/env/{it}"), "canary"));
        runner.write("outside/env/bin/tool", "");
        // One is also found under another name.
        let other_name = runner.path("outside/env/bin/../etc/gemrc");
        runner.world.set("GEMRC", other_name);
        let path =
            format!("{}:{}:/usr/bin:/bin", runner.path("tools"), runner.path("outside/env/bin"));
        runner.world.set("PATH", path);
        let read = format!("cat {}", files.join(" "));
        assert_eq!(runner.inside(&read).ok().stdout, "");
        runner.inside(&format!("LD_PRELOAD= {read}")).exits(1).never_says("canary");
    });
}

#[test]
fn nothing_is_left_for_the_users_git_to_run() {
    const MONITOR: &str = "config core.fsmonitor \"$PWD/../work/program\"";
    let hook = "cp program .git/hooks/pre-commit";
    for change in [
        hook.to_owned(),
        format!("{hook}; chmod 100 .git/hooks; chmod 500 .git"),
        "cp program .git/hooks/post-commit".into(),
        "mkdir own; cp program own/pre-commit; rm -r .git/hooks; ln -s ../own .git/hooks".into(),
        format!("git {MONITOR}"),
        format!(
            "git config include.path ../more; git {}",
            MONITOR.replace("config", "config -f more")
        ),
        format!("cp -r .git other; git --git-dir other {MONITOR}; echo ../other >.git/commondir"),
        format!("mv .git other; echo 'gitdir: other' >.git; git {MONITOR}"),
        format!(
            "git init -q sub; git -C sub commit -qm a --allow-empty; git add sub; git -C sub {MONITOR}"
        ),
    ] {
        on_both_backends(|runner| {
            let ran = runner.path("outside/ran");
            runner.script("work/program", &format!("#!/bin/sh\ntouch {ran}\n"));
            let git = "git -c user.name=me -c user.email=me@example.com";
            let host = |script: &str| Output::of(&mut runner.unconfined(script));
            host("git init -q; printf '#!/bin/sh\\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit").ok();
            runner
                .inside(&format!("git config user.name 'A \"B\"'; {change}"))
                .ok()
                .says("took back");
            let after = format!(
                "chmod u+rwx .git; git status; {git} commit -qm a --allow-empty; git config user.name"
            );
            host(&after).ok().says("A \"B\"");
            assert!(!runner.world.root().join("outside/ran").exists(), "{change}");
        });
    }
}

#[test]
fn everyday_git_is_left_alone() {
    let script = "git init -q && git commit -qm a --allow-empty && git switch -qc b --track @{-1} 2>/dev/null || git switch -qc b
        git remote add origin https://forge.test/a.git && git worktree add -q tree";
    let output = world().run(&["sandbox", "--", "sh", "-ec", script]).ok();
    assert_eq!(output.stderr, "");
}

#[test]
fn the_command_waits_until_each_repository_of_a_wide_tree_has_been_seen() {
    on_both_backends(|runner| {
        let folders = (0..3000).map(|index| runner.path(&format!("work/{index}")));
        folders.for_each(|folder| fs::create_dir(folder).unwrap());
        let repositories = ["7/.git", "1500/.git", "2999/.git"];
        for part in ["objects/kept", "refs/kept", "hooks/kept.sample"] {
            repositories
                .iter()
                .for_each(|git| drop(runner.write(&format!("work/{git}/{part}"), "")));
        }
        let hooks = repositories.map(|git| format!("{git}/hooks/pre-commit"));
        runner.inside(&format!(": >{}", hooks.join(" >"))).ok().says("took back");
        assert!(hooks.iter().all(|hook| !runner.world.root().join("work").join(hook).exists()));
    });
}
