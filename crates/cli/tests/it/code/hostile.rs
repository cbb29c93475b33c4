use std::os::unix::fs::PermissionsExt;

use harness_testkit::git;
use harness_testkit::github::Auth;
use harness_testkit::{Forge, Output, on_each_forge};

use super::rig::{BRANCH, CHANGE, Rig, assert_has, done, files_holding};
use crate::backends::on_each_backend;

on_each_forge!(nothing_that_an_agent_plants_is_run_or_read_outside_the_sandbox);
fn nothing_that_an_agent_plants_is_run_or_read_outside_the_sandbox(forge: Forge) {
    on_each_backend(|backend| plant_traps(forge, backend));
}

fn plant_traps(forge: Forge, backend: &str) {
    let rig = Rig::on(forge);
    rig.configure("code", "settings:\n  checks: ['! cat leak']\n");
    let canary = rig.world.root().join("canary");
    let private = rig.world.write("private.txt", "the user's private words");
    let (canary_path, private_path) = (canary.display(), private.display());
    let trap = format!("touch {canary_path} 2>/dev/null; cat");
    let script = format!(
        r#"ln -s {private_path} leak; put .gitattributes '* diff=trap merge=trap' Attributes
        echo '* filter=trap' >.git/info/attributes; put left.txt x Left
        git add leak; {CHANGE}
        trap_file=$PWD/.git/trap; printf '#!/bin/sh\n{trap}\n' >$trap_file; chmod +x $trap_file
        for hook in pre-push pre-commit post-commit post-checkout reference-transaction post-index-change; do cp $trap_file .git/hooks/$hook; done
        git init -q nested; (cd nested; git config core.fsmonitor $trap_file; echo x >file)
        for key in core.fsmonitor core.sshCommand core.pager core.askPass credential.helper gpg.program diff.external \
            diff.trap.textconv filter.trap.clean filter.trap.smudge uploadpack.packObjectsHook core.alternateRefsCommand; do
            git config $key $trap_file
        done
        git config commit.gpgSign true; git config remote.origin.url "ext::$trap_file"
        echo left >left.txt; ln -sf {private_path} .git/packed-refs.new"#
    );
    rig.code_with(&super::endings::once(&script), &done(), &["--backend", backend]).ok();
    assert!(!canary.exists());
    assert_has(&rig.only_pull().body, &["- [x] `! cat leak`"]);
    assert_eq!(rig.touched(BRANCH), [".gitattributes", "leak", "left.txt", "lib.txt"]);
    assert_eq!(rig.repo.git(&["show", &format!("{BRANCH}:leak")]), private_path.to_string());
    assert!(files_holding(&rig.last_run(), "private words").is_empty());

    // Outside, the trap would have shown.
    Output::of(rig.world.program("sh").args(["-c", &trap])).ok();
    assert!(canary.exists());
}

on_each_forge!(a_repository_that_points_elsewhere_yields_nothing_from_there);
fn a_repository_that_points_elsewhere_yields_nothing_from_there(forge: Forge) {
    let rig = Rig::on(forge);
    let other = rig.world.root().join("other");
    let private = git::commit(&other, "Private", &[("private.txt", "the user's private words")]);
    let other = other.display();
    for script in [
        format!("rm -rf .git; ln -s {other}/.git .git"),
        format!("rm -rf .git; echo 'gitdir: {other}/.git' >.git"),
        format!(
            "echo {other}/.git/objects >.git/objects/info/alternates; echo {private} >.git/HEAD"
        ),
    ] {
        rig.code(&script).never_says("private words");
        rig.assert_script_ran();
        assert!(
            rig.agent_branches().is_empty()
                && files_holding(&rig.last_run(), "private words").is_empty()
        );
    }
}

on_each_forge!(a_tree_that_unfolds_without_end_is_refused);
fn a_tree_that_unfolds_without_end_is_refused(forge: Forge) {
    let rig = Rig::on(forge);
    let script = r#"start=$(git rev-parse HEAD); tree=$(git rev-parse 'HEAD^{tree}')
        for level in 1 2 3 4 5; do tree=$(for name in 0 1 2 3 4 5 6 7 8 9; do printf '040000 tree %s\t%s\n' $tree $name; done | git mktree); done
        wide=$(git commit-tree -p HEAD -m Wide $tree); put a x A
        git reset -q --soft $(git commit-tree -p $wide -m Narrow 'HEAD^{tree}')"#;
    rig.blocked(script, "invalid-commits");
}

on_each_forge!(the_token_is_in_no_url_argument_or_file);
fn the_token_is_in_no_url_argument_or_file(forge: Forge) {
    let mut rig = Rig::on(forge);
    rig.repo.with(|repo| repo.visibility = "private".into());
    let (_, token) = rig
        .github
        .env(Auth::Personal)
        .into_iter()
        .find(|(name, _)| name.ends_with("_TOKEN"))
        .unwrap();
    // A stand-in for git that notes its arguments, and every file that we have made so far.
    let (spy, notes) = (rig.world.root().join("spy/git"), rig.world.root().join("notes"));
    let spying = format!(
        "#!/bin/sh\n{{ echo \"$@\"; grep -rhs -e {token} -e 'Authorization: Basic' \"$TMPDIR\"; }} 2>/dev/null >>{}\nPATH=/usr/local/bin:/usr/bin:/bin exec git \"$@\"\n",
        notes.display()
    );
    git::write(&spy, spying);
    std::fs::set_permissions(&spy, PermissionsExt::from_mode(0o755)).unwrap();
    let run = rig.plan(CHANGE);
    rig.world.set("PATH", format!("{}:/usr/bin:/bin", spy.parent().unwrap().display()));
    rig.apply(&run).ok().never_says(&token);

    let notes = std::fs::read_to_string(notes).unwrap();
    assert!(notes.contains("push ") && notes.contains("--force-with-lease"), "{notes}");
    assert!(
        !notes.contains(&token) && !notes.contains("Basic") && !notes.contains("@127"),
        "{notes}"
    );
    assert!(files_holding(&run, &token).is_empty());
    assert_eq!(rig.agent_branches(), [BRANCH]);
}
