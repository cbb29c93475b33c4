//! `fullsend fetch-skill`: a skill that the agent asks for while it runs.
//!
//! The supervisor fetches it into a folder that the sandbox can only read. The agent must give the
//! content's hash, so it cannot explore a repository this way.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use harness_config::remote::Answer;
use harness_config::skill_at;
use harness_egress::{Body, Service, text_response};
use harness_model::{Env, Error};
use http::{Request, Response, StatusCode};

use harness_engine::hooks::Sandbox;
use harness_engine::remote::{Fetcher, Network};
use harness_engine::{Host, Task, read};
use harness_jail::Access;
use harness_record::run_dir::write_program;

const PREFIX: &str = "skills";
const ADDRESS_VARIABLE: &str = "FULLSEND_FETCH_URL";

/// The side that runs inside the sandbox. Gives the skill's folder.
pub fn fetch_skill(env: &Env, url: &str) -> Result<String, Error> {
    let off = || Error::usage("this is for an agent whose harness file has `allow_runtime_fetch`");
    read::call_supervisor(env.get(ADDRESS_VARIABLE).ok_or_else(off)?, &url)
}

struct Skills {
    host: Arc<Host>,
    network: Network,
    prefixes: Vec<String>,
    max: u32,
    asked: AtomicU32,
    folder: PathBuf,
}

pub(super) fn offer(
    task: &Task<'_>,
    Sandbox { jail, scratch, .. }: &mut Sandbox,
) -> Result<(), Error> {
    let fetch = task.def.hooks.as_ref().and_then(|hooks| hooks.fetch.clone());
    let Some((prefixes, max)) = fetch else { return Ok(()) };
    let folder = scratch.path().join(PREFIX);
    let made = std::fs::create_dir(&folder).and_then(|()| folder.canonicalize());
    let folder = made.map_err(|error| Error::io("create", &folder, &error))?;
    jail.share(&folder, Access::Read);
    jail.env(ADDRESS_VARIABLE, format!("{}/{PREFIX}/", jail.address()));
    let network = if task.options.offline { Network::Offline } else { Network::WhenNotCached };
    let (host, asked) = (task.host().clone(), AtomicU32::new(0));
    jail.service(PREFIX, Arc::new(Skills { host, network, prefixes, max, asked, folder }));
    Ok(())
}

impl Skills {
    async fn fetch(&self, url: &str) -> Result<String, String> {
        let wanted = skill_at(url, &self.prefixes).ok_or_else(|| {
            let prefixes = self.prefixes.join(" or ");
            format!("give a repository's folder below {prefixes}, with #sha256= and its hash")
        })?;
        if self.asked.fetch_add(1, Ordering::Relaxed) >= self.max {
            return Err(format!("a run may ask for {} skills; work with what you have", self.max));
        }
        let fetcher = Fetcher { host: &self.host, network: self.network, project: None };
        // The cause would tell the agent what a private repository holds.
        let (Answer::Found(files), _) = fetcher.answer(&wanted).await else {
            return Err("no folder with that hash could be had from there".to_owned());
        };
        let folder = self.folder.join(wanted.sha256.unwrap_or_default());
        for (name, content) in &files {
            write_program(&folder, name, content).map_err(|error| error.to_string())?;
        }
        Ok(folder.display().to_string())
    }
}

#[async_trait]
impl Service for Skills {
    fn body_limit(&self) -> usize {
        4 << 10
    }

    async fn call(&self, request: Request<Bytes>) -> Response<Body> {
        let url: String = serde_json::from_slice(request.body()).unwrap_or_default();
        match self.fetch(&url).await {
            Ok(folder) => text_response(StatusCode::OK, folder),
            Err(why) => text_response(StatusCode::FORBIDDEN, why),
        }
    }
}
