//! Pictures that a flow's commands leave, and its verdicts, on their way to its pull request.
//!
//! GitHub has no way to upload a picture, so they are pushed to a branch of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use harness_forge::Readers;
use harness_model::ForgeKind;
use harness_model::change::Failure;
use harness_model::effect::{Effect, EffectKind};
use harness_model::mask::Masker;
use harness_model::plan::Plan;
use harness_stock::{Agent, Gathered, Planner, Work};

use crate::git::{GitError, Source};
use crate::{Error, Run, run_dir};

/// In a step's directory.
pub(crate) const FOLDER: &str = "pictures";
const MAX_PICTURES: usize = 20;
const MAX_BYTES: u64 = 5 << 20;
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// By name. Whatever wrote `dir` is not trusted.
fn read(dir: &Path, masker: &Masker) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let is_folder = dir.symlink_metadata().is_ok_and(|about| about.is_dir());
    let entries = is_folder.then(|| dir.read_dir().ok()).flatten().into_iter().flatten().flatten();
    let mut pictures = BTreeMap::new();
    for (index, entry) in entries.enumerate() {
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let path = entry.path();
        let stem =
            path.file_stem().unwrap_or_default().to_string_lossy().replace(|c| !plain(c), "-");
        let refuse = |why: String| Error::failed(format!("the picture {stem} is refused: {why}"));
        let bytes = run_dir::read_regular(&path, MAX_BYTES).map_err(|e| refuse(e.to_string()))?;
        if index == MAX_PICTURES || !bytes.starts_with(PNG) || masker.find(&bytes).is_some() {
            return Err(refuse(format!(
                "a step may leave {MAX_PICTURES} PNG files, with no secret"
            )));
        }
        let mut names =
            (1..).map(|n| if n == 1 { format!("{stem}.png") } else { format!("{stem}-{n}.png") });
        let name = names.find(|name| !pictures.contains_key(name)).unwrap_or_default();
        pictures.insert(name, bytes);
    }
    Ok(pictures)
}

/// Copies what commands left in `from` to their step's directory.
pub(super) fn keep(from: &Path, step: &Path, masker: &Masker) -> Result<(), Error> {
    let pictures = read(from, masker)?;
    run_dir::write_files(
        &step.join(FOLDER),
        pictures.iter().map(|(name, bytes)| (&**name, &**bytes)),
    )
}

/// Has the pull request that `run` opens show the pictures of some steps, each an id and a directory.
pub(super) async fn attach<'a>(
    mut run: Run<'a>,
    steps: &[(String, PathBuf)],
) -> Result<Run<'a>, Error> {
    let (ctx, mut pictures) = (run.ctx, BTreeMap::new());
    let Some(project) = ctx.scope.code.as_ref().filter(|code| code.forge() != ForgeKind::Local)
    else {
        return Ok(run);
    };
    for (id, dir) in steps {
        let own = read(&dir.join(FOLDER), &ctx.host.masker)?.into_iter();
        pictures.extend(own.map(|(name, bytes)| (format!("{id}-{name}"), bytes)));
    }
    if pictures.is_empty() {
        return Ok(run);
    }
    let head = commit(&ctx.require_repository().await?.source, &pictures).await?;
    let raw = if project.forge() == ForgeKind::GitLab { "-/raw" } else { "raw" };
    let folder = format!("{}/{raw}/{head}", ctx.host.forges.servers().project_url(project));
    let urls: Vec<_> = pictures.keys().map(|name| format!("{folder}/{name}")).collect();
    let pushes = run.def.grant.cap(EffectKind::Push).saturating_add(1);
    run.def.grant.0.entry(EffectKind::Push).and_modify(|push| push.max = Some(pushes));
    let project = project.clone();
    Ok(amend(run, move |plan, index| {
        plan.steps[index].pictures = urls.clone();
        let (branch, head) = (format!("agent/pictures/{head}"), head.clone());
        plan.push(
            "pictures",
            &project,
            Effect::Push { branch, head, lease: None, paths: Vec::new() },
        );
        plan.steps[index..].rotate_right(1);
    }))
}

/// Adds Markdown to the description of the pull request that `run` opens.
pub(super) fn append(run: Run<'_>, more: String) -> Run<'_> {
    amend(run, move |plan, index| {
        if let Effect::OpenPr(pull) = &mut plan.steps[index].effect {
            pull.body += &more;
        }
    })
}

/// `change` is given the plan, and the index of the step that opens a pull request.
fn amend(mut run: Run<'_>, change: impl Fn(&mut Plan, usize) + Send + Sync + 'static) -> Run<'_> {
    run.agent = Box::new(Amended { agent: run.agent, change: Arc::new(change) });
    run
}

/// The same pictures always give the same commit, so pushing it again changes nothing.
async fn commit(source: &Source, pictures: &BTreeMap<String, Vec<u8>>) -> Result<String, GitError> {
    let store = async |kind, content: Vec<u8>| {
        let call = source.store.run(&["hash-object", "-w", "--stdin", "-t", kind]).input(content);
        Ok::<_, GitError>(call.text().await?.trim().to_owned())
    };
    let mut listing = String::new();
    for (name, bytes) in pictures {
        listing += &format!("100644 blob {}\t{name}\n", store("blob", bytes.clone()).await?);
    }
    let tree = source.store.run(&["mktree"]).input(listing).text().await?;
    let who = "harness <harness@localhost> 0 +0000";
    let text =
        format!("tree {}\nauthor {who}\ncommitter {who}\n\nPictures [skip ci]\n", tree.trim());
    store("commit", text.into_bytes()).await
}

type Change = dyn Fn(&mut Plan, usize) + Send + Sync;

struct Amended {
    agent: Box<dyn Agent>,
    change: Arc<Change>,
}

#[async_trait]
impl Agent for Amended {
    async fn gather(&self, run: harness_stock::Run<'_>) -> Result<Gathered, harness_stock::Error> {
        self.agent.gather(run).await
    }

    fn check_result(
        &self,
        job: &harness_model::job::Job,
        result: &serde_json::Value,
    ) -> Result<(), String> {
        self.agent.check_result(job, result)
    }

    fn failure_comment(&self, run: harness_stock::Run<'_>, failure: &Failure) -> Option<String> {
        self.agent.failure_comment(run, failure)
    }

    async fn observe(
        &self,
        run: harness_stock::Run<'_>,
        work: Work,
    ) -> Result<Planner, harness_stock::Error> {
        let (planner, change) = (self.agent.observe(run, work).await?, self.change.clone());
        Ok(Box::new(move |created| {
            let mut plan = planner(created)?;
            if let Some(index) =
                plan.steps.iter().position(|step| matches!(step.effect, Effect::OpenPr(_)))
            {
                change(&mut plan, index);
            }
            Ok(plan)
        }))
    }
}
