//! What ethpandaops' prompts count on: `react`, `gh`, and a result that ends the last message.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use harness_forge::Readers;
use harness_model::effect::Reaction;
use harness_model::network::{Glob, Protocol};
use harness_model::tracker::Visibility;
use serde_json::{Value, json};

use super::attempts::Session;
use crate::{Error, Run, run_dir};

const REACT: &str = include_str!("react.sh");
const MAX_REACTIONS_BYTES: u64 = 64 << 10;
const FENCE: &str = "\n```json";

impl Run<'_> {
    pub(super) fn makes_remarks(&self) -> bool {
        self.def.settings.get("report").is_some_and(|setting| setting.value == "remarks")
    }

    /// Only the job's token is known to see no other private repository.
    pub(super) async fn narrow_gh(&mut self) -> Result<(), Error> {
        let project = self.job.target.project().clone();
        let has_gh = self.def.policy.network.iter().any(|rule| rule.name == "github-ro");
        if !has_gh || !self.makes_remarks() || self.ctx.scope.may_publish("github.com") {
            return Ok(());
        }
        let tracker = self.host.forges.tracker(&project)?;
        if tracker.identity().await?.job_token
            || tracker.project(&project).await?.visibility == Visibility::Private
        {
            return Ok(());
        }
        let path = Glob::escape(project.path());
        let pattern = format!("{{/repos/{path},/repos/{path}/**,/{path}/**,/{path}.git/**}}");
        let own = Glob::path_in_any_case(&pattern).map_err(Error::failed)?;
        for rule in self.def.policy.network.iter_mut().filter(|rule| rule.name == "github-ro") {
            rule.endpoints.retain_mut(|endpoint| {
                let rest = endpoint.inspection.as_mut().filter(|it| it.protocol == Protocol::Rest);
                rest.map(|inspection| inspection.path = Some(own.clone())).is_some()
            });
        }
        self.warn(&format!(
            "this token may see repositories more private than {project}, so only `gh api repos/{path}/…` \
             works; use the job's token, or list github.com under may_publish_from in config.yaml"
        ));
        Ok(())
    }

    pub(super) fn lend_commands(&self, session: &mut Session) -> Result<(), Error> {
        let bin = session.folders.setup.join("commands");
        run_dir::write_files(&bin, [("react", REACT.as_bytes())])?;
        std::fs::set_permissions(bin.join("react"), PermissionsExt::from_mode(0o755))
            .map_err(|error| Error::io("write", &bin, &error))?;
        session.jail.env("GH_REPO", self.job.target.project().path());
        let start = ["sh", "-c", "PATH=$0:$PATH exec \"$@\"", &bin.to_string_lossy()];
        session.prefix.extend(start.map(String::from));
        Ok(())
    }
}

/// The last fenced JSON block of what the agent said.
pub(super) fn fenced_result(said: &str) -> Option<Value> {
    let block = said.rsplit_once(FENCE)?.1;
    serde_json::Deserializer::from_str(block).into_iter().next()?.ok()
}

/// Adds what `react` noted. Of two calls for one reaction, the later holds.
pub(super) fn add_reactions(result: &mut Value, output: &Path) {
    let Ok(noted) = run_dir::read_regular(&output.join("reactions"), MAX_REACTIONS_BYTES) else {
        return;
    };
    let noted = String::from_utf8_lossy(&noted);
    let is_offered = |name: &str| {
        serde_json::from_value::<Reaction>(name.into()).is_ok_and(|it| it != Reaction::ThumbsUp)
    };
    let calls = noted.lines().filter_map(|line| line.split_once(' '));
    let last: BTreeMap<_, _> = calls.filter(|(name, _)| is_offered(name)).collect();
    let entry = |(name, remove)| json!({"reaction": name, "remove": remove == "true"});
    if let Some(result) = result.as_object_mut() {
        result.insert("reactions".into(), last.into_iter().map(entry).collect());
    }
}
