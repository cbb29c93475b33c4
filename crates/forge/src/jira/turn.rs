//! Taking turns at a project's properties, since Jira has no conditional write.
//!
//! Each contender stores a property of its own and then lists them all. Of any two, the later to
//! list sees the other, so whoever sees only its own is alone. The others withdraw and try again.

use std::collections::HashMap;
use std::time::Duration;

use harness_model::Project;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::Api;
use super::shapes::Key;
use crate::common::found;
use crate::{ForgeError, Result};

const PREFIX: &str = "harness.turn.";
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Keys {
    keys: Vec<Key>,
}

impl Api {
    /// A turn lasts at most as long as one request may. A bid that has been seen for twice that is
    /// a dead poll's, and is removed. Each poll times this itself, so clocks need not agree.
    pub(super) async fn in_turn<T>(
        &self,
        project: &Project,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (began, turn) = (Instant::now(), self.rest.timeout());
        let (mut rivals, mut pause) = (HashMap::<u64, Instant>::new(), FIRST_PAUSE);
        let busy = || {
            ForgeError::Unavailable(format!("no turn at the poll ledger of {project}; poll again"))
        };
        while began.elapsed() < 6 * turn {
            let (ours, ends, bidding) =
                (fastrand::u64(..), Instant::now() + turn, rivals.is_empty());
            if bidding {
                self.change(Method::PUT, &route(project, ours), &json!({"version": 1})).await?;
            }
            let bids = self.bids(project).await;
            if bids.as_deref().is_ok_and(|bids| bids == [ours]) && Instant::now() < ends {
                let done = timeout_at(ends, work).await.unwrap_or_else(|_| Err(busy()));
                // A write that got no answer may yet land, so its bid is left to run out.
                if !done.as_ref().is_err_and(ForgeError::may_pass) {
                    self.withdraw(project, ours).await.ok();
                }
                return done;
            }
            if bidding {
                self.withdraw(project, ours).await?;
            }
            let first_seen = |bid| (bid, rivals.get(&bid).copied().unwrap_or_else(Instant::now));
            rivals = bids?.into_iter().filter(|bid| *bid != ours).map(first_seen).collect();
            for (bid, seen) in &rivals {
                if seen.elapsed() > 2 * turn {
                    self.withdraw(project, *bid).await?;
                }
            }
            if bidding || !rivals.is_empty() {
                sleep(pause.mul_f64(fastrand::f64())).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
        Err(busy())
    }

    async fn bids(&self, project: &Project) -> Result<Vec<u64>> {
        let Keys { keys } = self.get(&format!("project/{project}/properties"), &[]).await?;
        Ok(keys.iter().filter_map(|it| it.key.strip_prefix(PREFIX)?.parse().ok()).collect())
    }

    async fn withdraw(&self, project: &Project, bid: u64) -> Result<()> {
        found(self.change(Method::DELETE, &route(project, bid), &Value::Null).await).map(drop)
    }
}

fn route(project: &Project, bid: u64) -> String {
    format!("project/{project}/properties/{PREFIX}{bid}")
}
