//! The repository that a flow's scripts work in. No sandbox ever has it: a model's step starts from
//! its last commit, and that step's edits come back as checked commits.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use harness_forge::Readers;
use harness_model::change::LEFTOVERS;
use harness_model::job::Pins;
use harness_model::pull::GitRemote;
use harness_model::tracker::Permission;
use tokio::sync::Mutex;

use super::step::Input;
use super::{Flow, host_commands};
use crate::changes::{self, Bench, Footing};
use crate::git::{Call, Git, Layout, Workspace};
use crate::{Error, Repository};

pub(super) struct Checkout {
    copy: Workspace,
    git: Git,
    /// The directories of the steps whose edits it has.
    taken: BTreeSet<PathBuf>,
}

impl Checkout {
    fn git(&self, args: &[&str]) -> Call {
        self.git.run(args).dir(self.copy.dir())
    }

    /// The branch and commit that scripts have moved to, if they have. `source` gets the commit.
    async fn moved(&self, Repository { source, .. }: &Repository) -> Result<Option<Pins>, Error> {
        let Layout { start, base_branch, pins, .. } = &self.copy.layout;
        let head = self.git(&["rev-parse", "HEAD"]).text().await?;
        let branch = self.git(&["branch", "--show-current"]).text().await?;
        if (&head, &branch) == (start, base_branch) {
            return Ok(None);
        }
        if !source.store.has(&[&head]).await? {
            // A script's own fetch may have left the history out.
            source.fetch_branches(&["*"]).await?;
            let fetch = source.store.run(&["fetch", "--quiet", "--no-write-fetch-head", "--"]);
            fetch.args([self.copy.dir(), Path::new("HEAD")]).bytes().await?;
        }
        let branch = if branch.is_empty() { "detached".into() } else { branch };
        Ok(Some(Pins { base: pins.base.clone(), head: Some(head), branch: Some(branch) }))
    }
}

impl Flow<'_> {
    async fn remote(&self, to_push: bool) -> Result<GitRemote, Error> {
        let code = self.ctx.scope.code.as_ref().unwrap_or(&self.ctx.project);
        let forges = &self.ctx.host.forges;
        Ok(match to_push {
            true => self.ctx.host.writers.script_remote(code).await?,
            false => forges.code(code)?.git_remote(code).await?,
        })
    }

    /// It begins on the default branch.
    async fn checkout(&self) -> Result<&Mutex<Checkout>, Error> {
        let open = || async {
            let Repository { source, default_branch: name } = self.ctx.require_repository().await?;
            let remote = self.remote(false).await?;
            source.renew(remote.clone()).await;
            // An earlier rule's script may have pushed to it, so no remembered tip will do.
            let base = match self.job.pins.base.clone().filter(|_| self.job.target.pull().is_none())
            {
                Some(base) => base,
                None => source.fetch_branches(&[name]).await?.remove(name).unwrap_or_default(),
            };
            source.obtain(&base).await?;
            let (layout, author) = (Layout::new(name, &base, name, None), self.ctx.scope.namespace);
            let copy = Workspace::for_script(source, layout, &author.to_string(), &remote).await?;
            let git = Git::new(&self.ctx.host.env);
            Ok::<_, Error>(Mutex::new(Checkout { copy, git, taken: BTreeSet::new() }))
        };
        self.checkout.get_or_try_init(open).await
    }

    /// Starts a model's step at what the scripts before it have committed. Their other files stay
    /// out of the sandbox, since they may hold a secret.
    pub(super) async fn follow_scripts(&self, input: &mut Input) -> Result<(), Error> {
        let checkout = self.checkout().await?.lock().await;
        if let Some(pins) = checkout.moved(self.ctx.require_repository().await?).await? {
            input.job.pins = pins;
        } else if input.job.target.pull().is_none() {
            input.job.pins = checkout.copy.pins().clone();
        }
        Ok(())
    }

    /// The report of the first line that fails.
    pub(super) async fn run_in_checkout(
        &self,
        input: &Input,
        lines: &[String],
    ) -> Result<Option<String>, Error> {
        let mut checkout = self.checkout().await?.lock().await;
        let author = self.routine.author_for(input.index).filter(|&step| self.leaves_edits(step));
        if let Some(author) = author
            && let id = &self.routine.steps[author].id
            && let Some((_, dir)) = input.earlier.iter().find(|(other, _)| other == id)
            && changes::present(dir)
            && !checkout.taken.contains(dir)
        {
            self.take_edits(&checkout, author, dir).await?;
            checkout.taken.insert(dir.clone());
        }
        // An App's push starts rules as if someone with write access had made it.
        let to_push = !self.options.dry_run && self.job.trigger.authority >= Permission::Write;
        let (remote, limit) = (self.remote(to_push).await?, self.def(input.index)?.timeout);
        let place = Some((checkout.copy.dir(), &remote));
        host_commands::run(self.ctx, &input.job, &input.judged, lines, limit, place).await
    }

    /// Where the edits must build is asked of the scripts and the forge, never of `dir`.
    async fn take_edits(&self, checkout: &Checkout, step: usize, dir: &Path) -> Result<(), Error> {
        let (ctx, job, host) = (self.ctx, self.job, &self.ctx.host);
        let repository = ctx.require_repository().await?;
        let (source, mut def) = (&repository.source, self.def(step)?);
        source.renew(self.remote(false).await?).await;
        let (mut start, mut branch) = (checkout.copy.layout.start.clone(), None);
        if let Some(head) = checkout.moved(repository).await?.and_then(|pins| pins.head) {
            start = head;
        } else if let Some(item) = job.target.pull() {
            let pull = host.forges.code(&item.project)?.pull(item).await?;
            if pull.fork != Some(false) {
                return Err(Error::failed("edits to a fork's code are given to no script"));
            }
            source.obtain(&pull.head_sha).await?;
            (start, branch) = (pull.head_sha, Some(pull.head_branch));
        }
        repository.open_package_hosts(&mut def.policy, &host.env).await?;
        let (env, forges, masker, scope) = (&host.env, &host.forges, &host.masker, &ctx.scope);
        let bench = Bench { env, def: &def, job, scope, source, forges, masker, dir };
        let footing = Footing { start: &start, rules: &checkout.copy.layout.start };
        let checked = changes::check_from(&bench, Some(footing)).await;
        let Some(change) = changes::for_script(checked)? else { return Ok(()) };

        let lender = source.store.dir.join("objects").into_os_string().into_encoded_bytes();
        let alternates = checkout.copy.dir().join(".git/objects/info/alternates");
        fs::write(&alternates, lender).map_err(|error| Error::io("write", &alternates, &error))?;
        if let Some(branch) = branch {
            checkout.git(&["checkout", "--quiet", "-B", &branch, &start]).bytes().await?;
        }
        checkout.git(&["reset", "--quiet", "--keep", &change.head]).bytes().await?;
        if change.messages.last().is_some_and(|message| message.trim() == LEFTOVERS) {
            checkout.git(&["reset", "--quiet", "HEAD^"]).bytes().await?;
        }
        Ok(())
    }
}
