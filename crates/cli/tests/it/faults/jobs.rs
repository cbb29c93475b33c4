//! The jobs of the workflow that `harness init` writes, each on a new machine, and the user who
//! presses "Re-run failed jobs".

use std::fs::{self, File};
use std::process::Command;

use harness_testkit::github::REPO;
use serde_json::Value;

use super::chain::copy;
use crate::dispatch::{Event, Scene};

const MOST_ATTEMPTS: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// `route`, and then `run`, which hands over in its own process.
    Whole,
    /// `route`, `agent`, and then `apply`, which hands over by starting the workflow again.
    Split,
}

pub(super) struct Workflow {
    pub(super) layout: Layout,
    jobs: Value,
}

/// One attempt at a job. Its command's output goes to `machine/log`.
pub(super) struct Job {
    pub(super) name: &'static str,
    pub(super) attempt: u32,
    pub(super) command: Command,
}

/// Runs a job's command, and says whether it succeeded.
pub(super) type Machine<'a> = dyn FnMut(Job) -> bool + 'a;

impl Workflow {
    pub(super) fn init(scene: &Scene, layout: Layout) -> Self {
        let split = (layout == Layout::Split).then_some("--split");
        scene.world.run(&Vec::from_iter(std::iter::once("init").chain(split))).ok();
        scene.repo.with(|repo| repo.workflows.insert("harness.yml".into()));
        let text = scene.world.read(".github/workflows/harness.yml");
        Self { layout, jobs: serde_saphyr::from_str::<Value>(&text).unwrap()["jobs"].take() }
    }

    /// The jobs that follow `route` for each match. The last one writes.
    pub(super) fn stages(&self) -> &'static [&'static str] {
        match self.layout {
            Layout::Whole => &["run"],
            Layout::Split => &["agent", "apply"],
        }
    }

    /// One run of the workflow, until every job is green. An error if one stays red.
    pub(super) fn run(
        &self,
        scene: &Scene,
        event: &Event,
        id: u64,
        machine: &mut Machine,
    ) -> Result<(), String> {
        let mut run = Run { workflow: self, scene, event, id, machine };
        let routed = (1..=MOST_ATTEMPTS).find(|attempt| run.job("route", *attempt, None));
        let first_attempt = routed.ok_or("the job `route` stays red")?;
        let matches: Vec<Value> = serde_json::from_str(&run.output("matches").unwrap()).unwrap();
        for found in &matches {
            fs::remove_dir_all(scene.world.path("uploaded")).ok();
            // A job runs even after a red one. Running that one again repeats those that need it.
            let mut left = self.stages();
            for attempt in first_attempt..first_attempt + MOST_ATTEMPTS {
                let green: Vec<_> =
                    left.iter().map(|it| run.job(it, attempt, Some(found))).collect();
                left = &left[green.iter().take_while(|green| **green).count()..];
            }
            if let Some(name) = left.first() {
                return Err(format!("the job `{name}` of {} stays red", found["title"]));
            }
        }
        Ok(())
    }
}

struct Run<'a, 'b> {
    workflow: &'a Workflow,
    scene: &'a Scene,
    event: &'a Event,
    id: u64,
    machine: &'a mut Machine<'b>,
}

impl Run<'_, '_> {
    /// The action's steps: download, dispatch, upload. Says whether the job is green.
    fn job(&mut self, name: &'static str, attempt: u32, found: Option<&Value>) -> bool {
        let world = &self.scene.world;
        fs::remove_dir_all(world.path("machine")).ok();
        let (output, uploaded) = (world.write("machine/output", ""), world.path("uploaded"));
        if name == "apply" {
            if !uploaded.exists() {
                return false;
            }
            copy(&uploaded, &world.path("machine/runs"));
        }
        let folders = ["--out", "machine/runs", "--artifact", "machine/artifact"];
        let mut command = self.scene.command(self.event, &folders);
        command.args((name != "run").then(|| format!("--stage={name}")));
        command.args(found.map(|found| format!("--match={found}")));
        if let Some(found) = found.filter(|_| name == "agent") {
            command.env("HARNESS_APPLY_LOGIN", found["identity"].as_str().unwrap());
        }
        command
            .envs([("GITHUB_ACTIONS", "true"), ("GITHUB_REPOSITORY", REPO)])
            .env("GITHUB_TOKEN", self.token(name))
            .env("GITHUB_OUTPUT", output)
            .env("GITHUB_RUN_ID", self.id.to_string())
            .env("GITHUB_RUN_ATTEMPT", attempt.to_string())
            .stdout(File::create(world.path("machine/report")).unwrap())
            .stderr(File::create(world.path("machine/log")).unwrap());
        let green = (self.machine)(Job { name, attempt, command });
        if let Some(artifact) = self.output("artifact") {
            copy(&world.path(&artifact), &uploaded);
        }
        green
    }

    fn token(&self, job: &str) -> String {
        let granted = self.workflow.jobs[job]["permissions"].as_object().unwrap();
        let scopes: Vec<_> = granted.keys().map(|scope| scope.replace('-', "_")).collect();
        let levels = granted.values().map(|level| level.as_str().unwrap());
        self.scene.github.job_token(&Vec::from_iter(scopes.iter().map(String::as_str).zip(levels)))
    }

    fn output(&self, name: &str) -> Option<String> {
        let (written, start) = (self.scene.world.read("machine/output"), format!("{name}="));
        written.lines().find_map(|line| line.strip_prefix(&start)).map(str::to_owned)
    }
}
