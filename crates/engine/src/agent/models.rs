//! A run's way to its models: one gateway, and so one budget, for every attempt and sub-agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use harness_config::inference::{self, ResolveError};
use harness_egress::gateway::{self, Caller, Gateway, Mode};
use harness_model::agent::{AgentDef, RuntimeConfig, RuntimeKind};
use harness_model::inference::{Inference, ModelAccess};
use harness_model::usage::Usage;

use crate::context::ProjectContext;
use harness_jail::Jail;
use harness_model::Error;

/// Holds no gateway for a `command` that has no model.
pub(super) struct Models(Option<Arc<Gateway>>);

impl Models {
    pub(super) fn connect(
        ctx: &ProjectContext,
        def: &AgentDef,
        mode: &Mode,
    ) -> Result<Self, Error> {
        let (host, wires) = (&ctx.host, harness_runtime::wires(def.runtime));
        let inference = if mode.is_offline() {
            Inference::default()
        } else {
            match inference::resolve(&ctx.config, &host.env, &def.runtime_config, wires) {
                Err(ResolveError::NoProvider { .. }) if def.runtime == RuntimeKind::Command => {
                    return Ok(Self(None));
                }
                // Cloud credentials that a machine has for other work do not ask for a model.
                Err(ResolveError::Missing { .. })
                    if def.runtime == RuntimeKind::Command
                        && def.runtime_config.model.is_none() =>
                {
                    return Ok(Self(None));
                }
                resolved => resolved.map_err(Error::usage)?,
            }
        };
        inference.secrets().into_iter().for_each(|secret| host.masker.add(secret));
        let caller = Caller {
            agent: &def.name,
            runtime_config: &def.runtime_config,
            wires,
            budget: def.budget,
        };
        let gateway =
            Gateway::new(caller, inference, mode, host.outbound.clone()).map_err(Error::usage)?;
        Ok(Self(Some(Arc::new(gateway))))
    }

    pub(super) fn open_to(&self, jail: &mut Jail) {
        let Some(gateway) = &self.0 else { return };
        jail.service(gateway::PREFIX, gateway.clone());
        for (name, value) in gateway.sandbox_env(&jail.address()) {
            jail.env(name, value);
        }
    }

    /// The agent's own model, and its sub-agents' by name.
    pub(super) fn access(
        &self,
        jail: &Jail,
        runtime_config: &RuntimeConfig,
    ) -> (Option<ModelAccess>, BTreeMap<String, ModelAccess>) {
        let access = |name| self.0.as_ref()?.access(&jail.address(), name);
        let names =
            runtime_config.sub_agents.iter().filter_map(|sub_agent| sub_agent.model.as_deref());
        (
            access(None),
            names.filter_map(|name| Some((name.to_owned(), access(Some(name))?))).collect(),
        )
    }

    pub(super) fn describe(&self) -> Option<String> {
        self.0.as_ref().map(|gateway| gateway.describe())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.0.iter().flat_map(|gateway| gateway.price_warnings()).collect()
    }

    pub(super) fn usage(&self) -> Usage {
        let Some(gateway) = &self.0 else { return Usage::default() };
        Usage { unpriced: !gateway.unpriced().is_empty(), ..gateway.usage() }
    }

    pub(super) async fn next_usage(&self) -> Usage {
        match &self.0 {
            Some(gateway) => gateway.next_usage().await,
            None => std::future::pending().await,
        }
    }

    /// Resolves once the gateway will answer no more, with the reason.
    pub(super) async fn halted(&self) -> harness_model::failure::Failure {
        match &self.0 {
            Some(gateway) => gateway.halted().await,
            None => std::future::pending().await,
        }
    }
}
