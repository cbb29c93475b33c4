//! npm's registries, which pnpm and Yarn 1 share.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Found, read, settings};
use crate::variables::substitute;

pub(super) fn discover(found: &mut Found<'_>) {
    let env = found.env;
    let variable = |name: &str| env.get(&name.to_lowercase()).or(env.get(name));
    let global = found.installation("node").map(|prefix| prefix.join("etc/npmrc"));
    let user = variable("NPM_CONFIG_USERCONFIG").map(Into::into).or(found.in_home(".npmrc"));
    let mut keys = BTreeMap::new();
    for text in [Some("/etc/npmrc".into()), global, user].into_iter().filter_map(read) {
        keys.extend(
            settings(&text)
                .filter_map(|(key, value)| Some((key.to_owned(), substitute(env, value).ok()?))),
        );
    }
    keys.extend(variable("NPM_CONFIG_REGISTRY").map(|url| ("registry".into(), url.into())));

    let (mut npmrc, mut registries) = (String::new(), Vec::new());
    for (key, value) in
        keys.iter().filter(|(key, _)| *key == "registry" || key.ends_with(":registry"))
    {
        let Some(url) = found.open(value) else { continue };
        npmrc += &format!("{key}={url}\n");
        if key == "registry" {
            found.set("YARN_NPM_REGISTRY_SERVER", url.as_str());
            found.set("COREPACK_NPM_REGISTRY", url.as_str().trim_end_matches('/'));
        }
        registries.push(url);
    }
    for (key, value) in &keys {
        let Some((place, name)) = key.rsplit_once(':').filter(|_| key.starts_with("//")) else {
            continue;
        };
        let is_for = |url: &&url::Url| {
            let named = url::Url::parse(&format!("{}:{place}", url.scheme()));
            named.is_ok_and(|named| named.origin() == url.origin())
        };
        let Some(url) = registries.iter().find(is_for) else { continue };
        let value = match name {
            "username" => value.clone(),
            "_authToken" | "_auth" if !value.is_empty() => found.credential(url, value),
            "_password" => {
                let Ok(password) = BASE64_STANDARD.decode(value) else { continue };
                BASE64_STANDARD.encode(found.credential(url, &String::from_utf8_lossy(&password)))
            }
            _ => continue,
        };
        npmrc += &format!("{key}={value}\n");
    }
    found.write(".npmrc", npmrc);
    // Each of these is a request that a read-only registry refuses.
    found.set("NPM_CONFIG_AUDIT", "false");
    found.set("NPM_CONFIG_UPDATE_NOTIFIER", "false");
}
