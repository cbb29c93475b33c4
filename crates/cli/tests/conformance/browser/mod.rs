//! Fluxy's browser blocks, with Playwright and the system's Chromium inside the sandbox.

use harness_testkit::git::git;
use harness_testkit::github::{Auth, GitHub};

/// Gets the button right once a real browser has said what is wrong with it.
const AUTHOR: &str = r#"if grep -q 'Received.*Exprot' "$HARNESS_TASK_FILE"; then word=Export; else word=Exprot; fi
echo "<button>$word</button>" >index.html; git commit -qam 'Add the button'
echo '{"target_branch": "main"}' >"$HARNESS_OUTPUT_DIR/agent-result.json""#;

#[test]
fn a_browser_test_sends_the_work_back_and_the_pull_request_shows_the_pictures() {
    let (mut world, github) = (crate::world(), GitHub::start());
    github.connect(&mut world, Auth::Personal);
    let (repo, checkout) = (github.repo(), world.path("checkout"));
    repo.clone_to(&checkout);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/fluxy-browser/.");
    harness_testkit::Output::of(world.program("cp").args(["-R", example, "checkout"])).ok();
    git(&checkout, &["add", "-A"]);
    git(&checkout, &["commit", "-qm", "Add the site"]);
    repo.push(&checkout, "main");
    // The installed Playwright stands in for the example's `npm install`.
    let modules = crate::tool("browser/node_modules").display().to_string();
    world.write("checkout/.harness/config.yaml", format!("setup: [cp -R {modules} .]"));
    let paths =
        format!("read_only: [/usr, /bin, /lib, /lib64, /etc, {modules}], read_write: [/tmp]");
    let policy = format!("version: 1\nfilesystem_policy: {{{paths}, include_workdir: true}}");
    world.write("checkout/.harness/policies/write.yaml", policy);

    let url = repo.url();
    world
        .run(&["run", "fluxy", &url, "-p", "Add a button", "-c", "checkout", "--command", AUTHOR])
        .ok();
    let [pull] = repo.pulls().try_into().unwrap();
    let head = &pull.pull.unwrap().head;
    assert_eq!(repo.git(&["diff", "--name-only", "main", head]), "index.html");
    assert_eq!(repo.git(&["show", &format!("{head}:index.html")]), "<button>Export</button>");
    let pictures = repo
        .branches()
        .into_iter()
        .find(|(name, _)| name.starts_with("agent/pictures/"))
        .unwrap()
        .1;
    for name in ["browse-export.png", "look-01.png"] {
        assert!(pull.body.contains(&format!("![]({url}/raw/{pictures}/{name})")), "{}", pull.body);
    }
    let mut show = world.program("git");
    let png = show
        .arg("-C")
        .arg(repo.git_dir())
        .args(["show", &format!("{pictures}:look-01.png")])
        .output();
    assert_eq!(png.unwrap().stdout[16..24], [640_u32, 480].map(u32::to_be_bytes).concat());
}
