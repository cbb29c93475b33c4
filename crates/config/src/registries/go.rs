//! Go's module proxies and checksum database.

use std::path::PathBuf;

use super::{Found, read, settings};

pub(super) fn discover(found: &mut Found<'_>) {
    let env = found.env;
    // The toolchain keeps its defaults in a file of the same form as the user's.
    let root = env.get("GOROOT").map(PathBuf::from).or_else(|| found.installation("go"));
    let user = found.path("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("go/env"));
    let files =
        [root.map(|root| root.join("go.env")), env.get("GOENV").map(PathBuf::from).or(user)];
    let texts: Vec<String> = files.into_iter().filter_map(read).collect();
    let setting = |name: &str| {
        let written = texts.iter().flat_map(|text| settings(text)).filter(|(key, _)| *key == name);
        env.get(name).or(written.last().map(|(_, value)| value))
    };
    if let Some(list) = setting("GOPROXY") {
        let inside = |entry: &str| match entry.trim() {
            word @ ("direct" | "off") => Some(word.to_owned()),
            address if address.contains("://") => found.open_with_netrc(address).map(String::from),
            address => found.open_with_netrc(&format!("https://{address}")).map(String::from),
        };
        let proxies: Vec<String> = list.split([',', '|']).filter_map(inside).collect();
        found.set("GOPROXY", proxies.join(","));
    }
    if let Some(database) = setting("GOSUMDB") {
        let (key, address) =
            database.split_once(' ').map_or((database, None), |(key, url)| (key, Some(url)));
        let named = format!("https://{}", key.split('+').next().unwrap_or_default());
        let url = (key != "off").then(|| found.open(address.unwrap_or(&named))).flatten();
        found.set("GOSUMDB", address.and(url).map_or(key.to_owned(), |url| format!("{key} {url}")));
    }
    for name in ["GOPRIVATE", "GONOPROXY", "GONOSUMDB"] {
        if let Some(value) = setting(name) {
            found.set(name, value);
        }
    }
}
