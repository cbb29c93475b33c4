//! Random repositories and random endings, against a plain model of what is meant.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};

use harness_testkit::git::{git, write};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::endings::{kept_subjects, once};
use super::rig::{BRANCH, Rig};

const NAMES: [&str; 9] = [
    "a.txt",
    "b c.txt",
    "-dash",
    "é.bat",
    "deep/er/d.bat",
    "q[1]*.md",
    "#hash",
    "say\"so\"",
    "tab\there",
];
const ATTRIBUTES: [&str; 5] =
    ["", "* text=auto\n", "*.bat text eol=crlf\n", "* text\n", "*.txt -text\n*.md eol=lf\n"];

/// Each path's mode and stored content.
type Tree = BTreeMap<String, (String, String)>;

fn tree(rig: &Rig, branch: &str) -> Tree {
    let entry = |line: &str| {
        let (facts, path) = line.split_once('\t')?;
        let facts = Vec::from_iter(facts.split(' '));
        Some((
            path.to_owned(),
            (
                facts[0].to_owned(),
                format!(
                    "{} {}",
                    facts[3..].concat(),
                    rig.repo.git(&["cat-file", "blob", facts[2]])
                ),
            ),
        ))
    };
    rig.repo.git(&["ls-tree", "-rlz", branch]).split('\0').filter_map(entry).collect()
}

fn make_repository(rig: &Rig, random: &mut TestRng) {
    let dir = rig.world.root().join("theirs");
    rig.repo.clone_to(&dir);
    for name in NAMES {
        let (path, kind) = (dir.join(name), random.random_range(0..6));
        match kind {
            0 | 1 => {}
            2 if !name.contains('/') => symlink("lib.txt", path).unwrap(),
            _ => {
                write(&path, if random.random() { "old\r\nold\r\n" } else { "old\n" });
                std::fs::set_permissions(
                    path,
                    PermissionsExt::from_mode(if kind == 3 { 0o755 } else { 0o644 }),
                )
                .unwrap();
            }
        }
    }
    git(&dir, &["add", "-A"]);
    // Added afterwards, so that some files are stored against it.
    write(&dir.join(".gitattributes"), ATTRIBUTES[random.random_range(0..ATTRIBUTES.len())]);
    git(&dir, &["add", ".gitattributes"]);
    git(&dir, &["commit", "-qm", "Fill"]);
    rig.repo.push(&dir, "main");
}

#[expect(clippy::print_stderr, reason = "shown if the test fails")]
fn play(seed: u64) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let rig = Rig::new();
    make_repository(&rig, &mut random);
    let mut meant = tree(&rig, "main");
    let (mut script, mut made, mut loose) = (
        "export GIT_LITERAL_PATHSPECS=1; find . -name .git -prune -o -type f -exec touch {} +"
            .to_owned(),
        Vec::new(),
        String::new(),
    );
    let (mut new_files, mut committed) = (Tree::new(), false);
    for (place, name) in NAMES.into_iter().enumerate() {
        let (word, executable, commits) = (format!("new{place}"), random.random(), random.random());
        let path = format!("'./{name}'");
        let (action, entry) = match random.random_range(0..6) {
            0 if meant.contains_key(name) => (format!("rm {path}"), None),
            1 => (
                format!("mkdir -p deep/er; ln -sf {word} {path}"),
                Some(("120000", format!("4 {word}"))),
            ),
            2 => {
                let (sign, mode) = if executable { ('+', "100755") } else { ('-', "100644") };
                (
                    format!(
                        "mkdir -p deep/er; rm -f {path}; echo {word} >{path}; chmod {sign}x {path}"
                    ),
                    Some((mode, format!("5 {word}"))),
                )
            }
            _ => continue,
        };
        if commits {
            script += &format!("\n{action}; git add -A -- {path}; git commit -qm {word}");
            made.push(word);
            committed = true;
        } else {
            loose += &format!("\n{action}");
        }
        let tree = if commits || meant.contains_key(name) { &mut meant } else { &mut new_files };
        match entry {
            Some((mode, content)) => _ = tree.insert(name.to_owned(), (mode.to_owned(), content)),
            None => _ = tree.remove(name),
        }
    }
    meant.extend(new_files.into_iter().filter(|_| !committed));
    match random.random_range(0..6) {
        0 if committed => {
            script += "\ngit switch -qc side; put side x side; git switch -q -";
            made.push("side".into());
        }
        1 if committed => script += "\nput regret x regret; git reset -q --hard HEAD^",
        2 if committed => script += "\necho x >lib.txt; git stash -q",
        3 => script += "\nmkdir -p .venv __pycache__; touch .venv/a __pycache__/b nohup.out",
        4 => script += "\ngit switch -q --detach",
        _ => {}
    }
    made.extend(script.contains("regret").then(|| "regret".into()));
    eprintln!("seed {seed}:\n{script}{loose}");
    rig.code(&once(&(script + &loose))).ok();

    let changed = meant != tree(&rig, "main");
    assert_eq!(rig.agent_branches().len(), usize::from(changed), "seed {seed}");
    assert_eq!(tree(&rig, if changed { BRANCH } else { "main" }), meant, "seed {seed}");
    let kept = kept_subjects(&rig);
    assert!(
        made.iter().all(|subject| kept.lines().any(|line| line == subject)),
        "seed {seed}: {kept}"
    );
}

/// `COMMIT_SEEDS=0..200` plays more.
#[test]
fn the_pushed_tree_is_the_one_meant_and_no_commit_is_lost() {
    let seeds = std::env::var("COMMIT_SEEDS").unwrap_or("0..8".into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(play);
}
