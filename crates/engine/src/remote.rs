//! Fetching the remote parts of a configuration, and the cache that keeps them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::join_all;
use harness_config::remote::{Address, Answer, Pin, Wanted, digest, lock_file, sha256};
use harness_config::{Config, Trust};
use harness_forge::{FetchRemote, Readers};

use harness_model::{Error, Files, Project, Target};

use harness_git::{Origin, Source};
use harness_record::run_dir;

use crate::host::Host;

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_ENTRY_BYTES: u64 = 64 << 20;
const FILE_TIME: Duration = Duration::from_secs(30);
const PUBLIC: [&str; 2] = ["https://github.com/", "https://raw.githubusercontent.com/"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Offline,
    WhenNotCached,
    /// For all that has no hash.
    Afresh,
}

pub struct Fetcher<'a> {
    pub host: &'a Host,
    pub network: Network,
    /// The project whose own files the configuration is.
    pub project: Option<&'a Project>,
}

/// Pins all that has no hash of its own as it is now. Gives the lock file, and what it holds.
pub async fn lock(host: &Host, dir: &Path) -> Result<(PathBuf, BTreeMap<String, Pin>), Error> {
    let fetcher = Fetcher { host, network: Network::Afresh, project: None };
    let (config, pins) =
        fetcher.fetch_all(Config::from_checkout(dir, host.converters)?.unpinned()).await;
    config.validate().problems.or(())?;
    let path = config.lock_path().ok_or_else(|| {
        Error::Usage(format!("{} has no configuration; see `harness validate`", dir.display()))
    })?;
    if !pins.is_empty() || path.exists() {
        std::fs::write(&path, lock_file(&pins)).map_err(|e| Error::io("write", &path, &e))?;
    }
    Ok((path, pins))
}

impl Fetcher<'_> {
    /// What cannot be had becomes a fault of the files that name it.
    pub async fn complete(&self, config: Config) -> Config {
        self.fetch_all(config).await.0
    }

    /// `None` if it needs more than the cache has, or an agent's trigger is not known.
    pub(crate) fn from_cache(host: &Host, mut config: Config) -> Option<Config> {
        let fetcher = Fetcher { host, network: Network::Offline, project: None };
        while let wanted @ [_, ..] = &config.wanted()[..] {
            let found = wanted.iter().map(|wanted| fetcher.cached(wanted).map(Answer::Found));
            config = config.answered(found.collect::<Option<Vec<_>>>()?);
        }
        config.unknown_triggers().is_empty().then_some(config)
    }

    async fn fetch_all(&self, mut config: Config) -> (Config, BTreeMap<String, Pin>) {
        let mut pins = BTreeMap::new();
        while let wanted @ [_, ..] = &config.wanted()[..] {
            let answers = join_all(wanted.iter().map(|wanted| self.answer(wanted))).await;
            let (answers, found): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
            let unhashed = wanted.iter().zip(found).filter(|(wanted, _)| wanted.sha256.is_none());
            pins.extend(unhashed.filter_map(|(wanted, pin)| Some((wanted.name.clone(), pin?))));
            config = config.answered(answers);
        }
        (config, pins)
    }

    pub async fn answer(&self, wanted: &Wanted) -> (Answer, Option<Pin>) {
        if let Some(files) = self.cached(wanted) {
            return (Answer::Found(files), None);
        }
        if self.network == Network::Offline {
            return (Answer::NotCached, None);
        }
        let (files, commit) = match self.fetch(wanted).await {
            Ok(found) => found,
            Err(error) => return (Answer::Failed(error.to_string()), None),
        };
        let sha256 = digest(&files);
        if let Some(expected) = wanted.sha256.as_ref().filter(|expected| **expected != sha256) {
            let why =
                format!("its sha256 is {sha256}, not {expected}; review it, and pin it again");
            return (Answer::Failed(why), None);
        }
        // The cache only saves a request, so a run goes on without one.
        self.store(&sha256, &files);
        if wanted.sha256.is_none() {
            self.store(&unhashed_key(wanted), &files);
        }
        (Answer::Found(files), Some(Pin { commit, sha256 }))
    }

    async fn fetch(&self, wanted: &Wanted) -> Result<(Files, Option<String>), Error> {
        let (Address::File(url) | Address::Folder { repository: url, .. }) = &wanted.address;
        let forges = &self.host.forges;
        let on_forge = match forges.servers().parse(url.trim_end_matches(".git")) {
            Ok(Target::Project(project)) => Some(project),
            _ => None,
        };
        // An untrusted file gets our token only for its owner's other repositories.
        let trusted = wanted.trust == Trust::Trusted;
        let same_owner = |other: &Project| {
            self.project.is_some_and(|own| own.owner().eq_ignore_ascii_case(other.owner()))
        };
        let on_forge = on_forge.filter(|project| trusted || same_owner(project));
        if !trusted && on_forge.is_none() && !PUBLIC.iter().any(|server| url.starts_with(server)) {
            return Err(Error::usage(
                "outside CI, a repository's own files may not name this server; \
                 read them, and if you trust them run `harness validate` in a checkout",
            ));
        }
        let Address::Folder { revision, path, .. } = &wanted.address else {
            return Ok(([(String::new(), self.download(url).await?.into())].into(), None));
        };
        let mut remote = FetchRemote::anonymous(url.clone());
        if let Some(project) = &on_forge
            && let Ok(code) = forges.code(project)
            && let Ok(signed) = code.fetch_remote(project).await
        {
            remote = signed;
        }
        self.folder(remote, revision, path).await
    }

    async fn download(&self, url: &str) -> Result<Vec<u8>, Error> {
        let request = self.host.outbound.http().map_err(Error::usage)?.get(url).timeout(FILE_TIME);
        let mut response = request.send().await.map_err(Error::failed)?;
        if !response.status().is_success() {
            return Err(Error::failed(format!("the server answered {}", response.status())));
        }
        let mut content = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(Error::failed)? {
            if content.len() + piece.len() > MAX_FILE_BYTES {
                return Err(Error::failed("it is larger than the limit of 1 MiB"));
            }
            content.extend_from_slice(&piece);
        }
        Ok(content)
    }

    async fn folder(
        &self,
        remote: FetchRemote,
        revision: &str,
        path: &str,
    ) -> Result<(Files, Option<String>), Error> {
        if revision.contains([':', '*']) {
            return Err(Error::Usage(format!("`{revision}` is no branch, tag or commit")));
        }
        let origin = Origin { remote: remote.clone(), repo: None, current_dir: Path::new("/") };
        let source = Source::lazy(&self.host.env, origin).await?;
        let fetch = source.store.run(&["fetch", "--quiet", "--depth=1", "--no-tags"]);
        fetch.remote(&remote).args([format!("+{revision}:refs/wanted/tip")]).bytes().await?;
        let commit = source.store.run(&["rev-parse", "refs/wanted/tip^{commit}"]).text().await?;
        let files = match path {
            "" => source.files(&commit, &[]).await?,
            path => source.folder(&commit, path).await?,
        };
        if files.is_empty() {
            return Err(Error::Usage(format!("{revision} has no file in `{path}`")));
        }
        Ok((files, Some(commit)))
    }

    fn cache_file(&self, key: &str) -> Option<PathBuf> {
        let env = &self.host.env;
        let root = env.get("XDG_CACHE_HOME").map(PathBuf::from);
        let root = root.or_else(|| Some(Path::new(env.get("HOME")?).join(".cache")))?;
        hex::decode(key).is_ok().then(|| root.join(format!("harness/resources/v1/{key}.json")))
    }

    fn cached(&self, wanted: &Wanted) -> Option<Files> {
        let key = match &wanted.sha256 {
            Some(sha256) => sha256.clone(),
            None if self.network == Network::Afresh => return None,
            None => unhashed_key(wanted),
        };
        let bytes = run_dir::read_regular(&self.cache_file(&key)?, MAX_ENTRY_BYTES).ok()?;
        let entries: BTreeMap<String, String> = serde_json::from_slice(&bytes).ok()?;
        let decode = |(path, content)| Some((path, STANDARD.decode(content).ok()?.into()));
        let files: Files = entries.into_iter().map(decode).collect::<Option<_>>()?;
        (wanted.sha256.is_none() || digest(&files) == key).then_some(files)
    }

    fn store(&self, key: &str, files: &Files) -> Option<()> {
        let path = self.cache_file(key)?;
        let entries: BTreeMap<_, _> =
            files.iter().map(|(path, content)| (path, STANDARD.encode(content))).collect();
        std::fs::create_dir_all(path.parent()?).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
        file.write_all(&serde_json::to_vec(&entries).ok()?).ok()?;
        file.persist(path).ok().map(drop)
    }
}

/// It is kept for as long as the file that led to it stays the same.
fn unhashed_key(wanted: &Wanted) -> String {
    sha256(format!("{} {}", wanted.name, wanted.beside.as_deref().unwrap_or_default()))
}
