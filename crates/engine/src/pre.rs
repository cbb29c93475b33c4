//! The pre phase: trusted, and it writes nothing.

use futures_util::join;
use harness_model::effect::EffectKind;
use harness_stock::Gathered;

use crate::{Error, Run, privacy};

impl Run<'_> {
    pub(crate) async fn pre(&self, needs_repository: bool) -> Result<Gathered, Error> {
        let fetch = async {
            if needs_repository {
                // A failure is met again where the repository is used, if it is.
                self.site.repository().await.ok();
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

    /// When the issue and the code live apart, text flows from each to the other.
    async fn keep_private(&self) -> Result<(), Error> {
        let (scope, tracker) = (&self.site.scope, self.job.target.project());
        let Some(code) = &scope.code else { return Ok(()) };
        privacy::require_flow(self.host, scope, code, tracker).await?;
        if self.def.grant.0.contains_key(&EffectKind::Push) {
            privacy::require_flow(self.host, scope, tracker, code).await?;
        }
        Ok(())
    }
}
