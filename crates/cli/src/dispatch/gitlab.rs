//! GitLab CI: the file that `init` writes, and child pipelines.

use std::path::Path;

use harness_engine::dispatch::poll::Ticket;
use harness_model::pull::Artifact;
use harness_model::{Error, Project};
use harness_record::run_dir::write_files;
use serde_json::json;

use crate::summary::say;

const PATH: &str = ".gitlab/ci/harness.yml";
const MAIN: &str = ".gitlab-ci.yml";
const JOBS: &str = include_str!("gitlab-ci.yml");

const LEFT_TO_DO: &str = "Left to do:
  1. Commit to the default branch, which must be protected.
  2. Under Settings > CI/CD > Variables, add HARNESS_IMAGE (an image with harness and git), and,
     protected and masked, GITLAB_TOKEN (an access token with the `api` scope and the Developer
     role) and ANTHROPIC_API_KEY or OPENAI_API_KEY.
  3. There too, let no one use pipeline variables: they could redirect the token.
  4. Add a pipeline schedule on the default branch, described as `harness`, such as */5 * * * *.
  5. To be answered at once, add a pipeline trigger token, and a webhook for issue, comment and
     merge request events to /api/v4/projects/ID/ref/BRANCH/trigger/pipeline?token=TOKEN.

Your other jobs run in those pipelines too, unless their rules leave out the sources `schedule` and
`trigger`. See to any job that deploys before you take steps 4 and 5.";

pub(super) fn init(root: &Path, force: bool) -> Result<(), Error> {
    if !force && std::fs::read(root.join(PATH)).is_ok_and(|earlier| earlier != JOBS.as_bytes()) {
        return Err(Error::Usage(format!("{PATH} is already there; pass --force to replace it")));
    }
    write_files(root, [(PATH, JOBS.as_bytes())])?;
    say(&format!("Wrote {PATH}."));
    let include = format!("include:\n  - local: {PATH}\n");
    if !root.join(MAIN).exists() {
        write_files(root, [(MAIN, include.as_bytes())])?;
        say(&format!("Wrote {MAIN}."));
    } else if !std::fs::read_to_string(root.join(MAIN)).is_ok_and(|text| text.contains(PATH)) {
        say(&format!("\nAdd this to {MAIN}, whose stages must include `test`:\n\n{include}"));
    }
    say(&format!("\n{LEFT_TO_DO}"));
    Ok(())
}

/// As JSON, which is YAML too.
pub(super) fn child_pipeline(project: &Project, tickets: &[Ticket]) -> String {
    let mut pipeline = json!({"include": [{"local": PATH}]});
    let forge = project.forge().to_string().to_lowercase();
    for ticket in tickets {
        let (group, word) = (ticket.group(), String::from(ticket.clone()));
        pipeline[format!("harness {group} {}", ticket.run)] = json!({
            "extends": ".harness-run",
            "resource_group": format!("harness.{group}"),
            "script": [format!("harness poll {forge} --project={project} --ticket={word} --artifact harness-runs")],
        });
    }
    if tickets.is_empty() {
        // GitLab fails a pipeline that has no job.
        pipeline["harness idle"] =
            json!({"extends": ".harness", "script": ["echo Nothing to run"]});
    } else {
        pipeline["workflow"] = json!({"name": Artifact::PIPELINE});
    }
    format!("{pipeline:#}\n")
}
