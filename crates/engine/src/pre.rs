//! The pre phase: trusted, and it writes nothing.

use futures_util::join;
use harness_model::ForgeKind;
use harness_model::tracker::Part;
use harness_stock::Gathered;

use crate::{Error, Run, context, privacy};

impl Run<'_> {
    pub(crate) async fn pre(&self, needs_repository: bool) -> Result<Gathered, Error> {
        let fetch = async {
            if needs_repository {
                // A failure is met again where the repository is used, if it is.
                self.ctx.repository().await.ok();
            }
        };
        let read = async { join!(self.agent.gather(self.view()), self.keep_private(), fetch) };
        let (gathered, private, ()) = tokio::select! {
            read = read => read,
            () = self.host.stopping() => return Err(Error::stopped()),
        };
        let gathered = gathered?;
        private?;
        Ok(gathered)
    }

    /// Text flows between the target and the code, which may differ in who can see them.
    async fn keep_private(&self) -> Result<(), Error> {
        let (scope, tracker) = (&self.ctx.scope, self.job.target.project());
        // What the agent does is printed, so a CI job's log is a place that the run writes to.
        let logged = self.host.env.in_ci() && tracker.forge() != ForgeKind::Local;
        if let Some(ci) = context::ci_project(self.host).filter(|_| logged) {
            privacy::require_flow(self.host, scope, tracker, &ci).await?;
        }
        let Some(code) = &scope.code else { return Ok(()) };
        let hidden = self.view().hidden().await?;
        hidden.require_readable(tracker, self.view().target_part())?;
        hidden.require_readable(code, Part::Code)?;
        privacy::require_flow(self.host, scope, code, tracker).await?;
        if self.pushes() {
            hidden.require_readable(code, Part::Pulls)?;
            privacy::require_flow(self.host, scope, tracker, code).await?;
        }
        Ok(())
    }
}
