//! Jira Cloud and Jira Data Center: trackers that hold no code.

mod api;
mod body;
mod history;
mod ledger;
mod markup;
mod reads;
mod roles;
mod search;
mod shapes;
mod turn;
mod undo;
mod workflow;
mod writes;

use std::collections::HashSet;
use std::sync::Arc;

use harness_model::{Env, Item};
use tokio::sync::OnceCell;
use url::Url;

use self::api::{Api, Login};
use crate::connect::Keyring;
use crate::transport::Network;
use crate::{ForgeError, Result};

pub(crate) struct Jira {
    login: Login,
    issue_type: String,
    api: OnceCell<Api>,
    /// The ids of the statuses that count as closed.
    done: OnceCell<HashSet<String>>,
}

impl Jira {
    pub(crate) fn new(
        env: &Env,
        site: Option<&Url>,
        network: Arc<Network>,
        keyring: &Keyring,
    ) -> Result<Self> {
        let unset = || ForgeError::Setup("set JIRA_BASE_URL to the address of your Jira".into());
        let login = Login::new(env, site.ok_or_else(unset)?, network, keyring)?;
        let issue_type = env.get("JIRA_CREATE_ISSUE_TYPE").unwrap_or("Task").to_owned();
        Ok(Self { login, issue_type, api: OnceCell::new(), done: OnceCell::new() })
    }

    async fn api(&self) -> Result<&Api> {
        // Boxed, since every call holds this future and only the first one runs it.
        self.api.get_or_try_init(|| Box::pin(self.login.sign_in())).await
    }

    fn comment_url(&self, item: &Item, id: u64) -> String {
        format!("{}/browse/{item}?focusedCommentId={id}", self.login.site())
    }
}

fn lacks(what: &str) -> ForgeError {
    ForgeError::Unsupported(format!("Jira has no {what}"))
}
