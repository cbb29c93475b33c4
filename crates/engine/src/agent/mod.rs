//! The agent phase: untrusted, in a sandbox that holds no secret.

mod attempts;
mod models;
mod remarks;
mod transcript;

use std::path::Path;
use std::sync::Arc;

use futures_util::try_join;
use harness_forge::Readers;
use harness_runtime::Folders;
use harness_stock::{Checkout, Context};

use crate::changes::{self, Bench};
use crate::context::Repository;
use crate::git::{Wanted, Workspace};
use crate::read::{self, ReadService};
use crate::{Error, Options, Phase, Run, run_dir};
use attempts::Session;
use harness_jail::{Access, Jail};
use models::Models;

impl<'a> Run<'a> {
    pub(crate) async fn run_agent(
        &mut self,
        context: Context,
        options: &Options,
        after: Option<&Path>,
    ) -> Result<serde_json::Value, Error> {
        let (ctx, host) = (self.ctx, self.host);
        let models = Models::connect(ctx, &self.def, &options.models)?;
        // Only now is the model's key known, and the job is about to be stored again.
        if let Some(instruction) = &mut self.job.trigger.instruction {
            *instruction = host.masker.mask(instruction).into_owned();
        }
        for shortcoming in harness_runtime::shortcomings(self.def.runtime, &self.def.runtime_config)
            .into_iter()
            .chain(models.warnings())
        {
            self.warn(&shortcoming);
        }
        self.report.model = models.describe();
        let runtime = self.def.runtime;
        self.enter(
            Phase::Agent,
            &models.describe().map_or(runtime.to_string(), |model| format!("{runtime}, {model}")),
        );

        let repository = match context.checkout {
            Checkout::Nothing => None,
            Checkout::DefaultBranch if !self.pushes() => ctx.repository().await?,
            _ => Some(ctx.require_repository().await?),
        };
        let (workspace, guidance) = match repository {
            Some(repository) => {
                let (workspace, guidance) = try_join!(
                    self.workspace(repository, &context, options, after),
                    repository.guidance()
                )?;
                self.job.pins = workspace.pins().clone();
                repository.open_package_hosts(&mut self.def.policy, &host.env).await?;
                (Some(workspace), guidance)
            }
            None => (None, None),
        };
        self.narrow_gh().await?;
        // The commits are judged against these pins even if this process is killed.
        self.dir.save(&self.job, run_dir::Stage::Started)?;

        let scratch = run_dir::private_temp_dir(&run_dir::temp_root(&host.env), "harness-agent-")?;
        let room = self.furnish(scratch.path())?;
        let (mut jail, folders) =
            self.jail(scratch.path(), workspace.as_ref(), &context, &models, options).await?;
        self.offer_skills(scratch.path(), &mut jail, options)?;
        let prefix = room.map(|room| self.move_in(&room, &mut jail, &folders)).transpose()?;
        let building = repository.zip(workspace.as_ref()).filter(|_| self.commits());
        if building.is_some() {
            changes::set_up(&self.def, &jail).await?;
        }
        let message = host.masker.mask(&context.task).into_owned();
        let fallback = || Some(ctx.config.file("AGENTS.md")?.text().ok()?.to_owned());
        let (guidance, prefix) = (guidance.or_else(fallback), prefix.unwrap_or_default());
        let session = Session { jail, folders, models, message, guidance, prefix };
        let result = self.attempts(session, building).await;
        // Paid work is kept, whatever became of the result.
        let collected = match building {
            Some((repository, workspace)) => {
                changes::collect(&self.bench(repository), workspace).await
            }
            None => Ok(()),
        };
        let result = result?;
        if let Err(failure) = collected {
            self.keep_result(&result)?;
            return Err(failure.into());
        }
        Ok(result)
    }

    pub(crate) async fn workspace(
        &self,
        repository: &Repository,
        context: &Context,
        options: &Options,
        after: Option<&Path>,
    ) -> Result<Workspace, Error> {
        let Repository { source, default_branch } = repository;
        if let Some(code) = &self.ctx.scope.code {
            source.renew(self.host.forges.code(code)?.git_remote(code).await?).await;
        }
        let resume = match after {
            Some(earlier) => changes::resume(source, earlier).await?,
            None => None,
        };
        let author = self.author();
        let (checkout, pins) = (&context.checkout, &self.job.pins);
        let wanted = Wanted {
            checkout,
            pins,
            default_branch,
            author: &author,
            backend: options.backend,
            resume: resume.as_deref(),
        };
        Ok(Workspace::create(source, &wanted).await?)
    }

    /// The name on the agent's commits.
    pub(crate) fn author(&self) -> String {
        format!(
            "{}-{}",
            self.ctx.scope.namespace,
            self.def.stock.as_ref().unwrap_or(&self.def.name)
        )
    }

    async fn jail(
        &self,
        scratch: &Path,
        workspace: Option<&Workspace>,
        context: &Context,
        models: &Models,
        options: &Options,
    ) -> Result<(Jail, Folders), Error> {
        let host = self.host;
        let folder = |parent: &Path, name: &str| {
            let path = parent.join(name);
            std::fs::create_dir_all(&path)
                .and_then(|()| path.canonicalize())
                .map_err(|e| Error::io("create", &path, &e))
        };
        let repo = match workspace {
            Some(workspace) => workspace.dir().to_owned(),
            None => folder(scratch, "empty")?,
        };
        let mut policy = self.def.policy.clone();
        policy.include_workdir = !self.def.readonly_repo;
        let mut jail = Jail::new(&host.env, policy, &repo)?;
        if let Some(backend) = options.backend {
            jail.backend(backend);
        }
        if let Some(workspace) = workspace {
            workspace.conceal_names(harness_runtime::hidden_names(self.def.runtime)).await?;
            workspace.mount(
                &mut jail,
                if self.def.readonly_repo { Access::Read } else { Access::Write },
            );
        }
        let folders = Folders {
            repo,
            context: folder(scratch, "context")?,
            output: folder(scratch, "output")?,
            setup: folder(scratch, "setup")?,
            home: jail.home().to_owned(),
        };
        for (name, bytes) in &context.files {
            let masked = std::str::from_utf8(bytes).map(|text| host.masker.mask(text));
            let file = [(name.as_str(), masked.as_ref().map_or(&**bytes, |text| text.as_bytes()))];
            run_dir::write_files(&folders.context, file)?;
            run_dir::write_files(&self.dir.path().join(run_dir::CONTEXT), file)?;
        }
        jail.share(&folders.context, Access::Read);
        jail.share(&folders.output, Access::Write);
        jail.outbound(host.outbound.clone());
        jail.audit_log(self.dir.path().join(run_dir::AUDIT_LOG));
        let reader = ReadService::new(
            host.clone(),
            self.job.target.project().clone(),
            self.ctx.scope.clone(),
            self.view().hidden().await?,
        );
        jail.service(read::PREFIX, Arc::new(reader));
        jail.env(read::ADDRESS_VARIABLE, format!("{}/{}/", jail.address(), read::PREFIX));
        for (name, value) in &self.def.env {
            jail.env(name, value);
        }
        models.open_to(&mut jail);
        Ok((jail, folders))
    }

    pub(crate) fn bench<'b>(&'b self, repository: &'b Repository) -> Bench<'b> {
        let host = self.host;
        Bench {
            env: &host.env,
            def: &self.def,
            job: &self.job,
            scope: &self.ctx.scope,
            source: &repository.source,
            forges: &host.forges,
            masker: &host.masker,
            dir: self.dir.path(),
        }
    }
}
