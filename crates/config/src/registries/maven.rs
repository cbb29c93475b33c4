//! The mirrors and repositories in Maven's `settings.xml`.

use super::{Found, read};
use crate::policy::substitute;

pub(super) fn discover(found: &mut Found<'_>) {
    let Some(text) = read(found.in_home(".m2/settings.xml")) else { return };
    let mut pieces = text.split("<!--");
    let first = pieces.next();
    let text: String = first
        .into_iter()
        .chain(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1)))
        .collect();

    let mut servers = String::new();
    let mut section = |tag: &str| -> String {
        elements(&text, tag)
            .filter_map(|entry| copy(found, &text, tag, entry, &mut servers))
            .collect()
    };
    let (mirrors, repositories, plugins) =
        (section("mirror"), section("repository"), section("pluginRepository"));
    if !(mirrors.is_empty() && repositories.is_empty() && plugins.is_empty()) {
        let settings = format!(
            "<settings><servers>{servers}</servers><mirrors>{mirrors}</mirrors><profiles><profile><id>host</id>\
             <repositories>{repositories}</repositories><pluginRepositories>{plugins}</pluginRepositories>\
             </profile></profiles><activeProfiles><activeProfile>host</activeProfile></activeProfiles></settings>\n"
        );
        found.write(".m2/settings.xml", settings);
    }
}

/// Opens one entry, and gives its element for the sandbox. Its login is added to `servers`.
fn copy(
    found: &mut Found<'_>,
    text: &str,
    tag: &str,
    entry: &str,
    servers: &mut String,
) -> Option<String> {
    let env = found.env;
    let value = |parent: &str, tag: &str| {
        let raw = elements(parent, tag).next()?.trim().replace("${env.", "${");
        let entities =
            [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
        substitute(
            env,
            &entities.iter().fold(raw, |text, (entity, plain)| text.replace(entity, plain)),
        )
        .ok()
    };
    let element = |tag: &str, text: &str| {
        format!("<{tag}>{}</{tag}>", text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    let (id, url) = (value(entry, "id")?, found.open(&value(entry, "url")?)?);
    let login = elements(text, "server").find(|server| value(server, "id").as_ref() == Some(&id));
    if let Some((user, password)) =
        login.and_then(|server| value(server, "username").zip(value(server, "password")))
    {
        let password = found.credential(&url, &password);
        let fields =
            [element("id", &id), element("username", &user), element("password", &password)];
        *servers += &format!("<server>{}</server>", fields.concat());
    }
    let mirror_of = value(entry, "mirrorOf").map(|of| element("mirrorOf", &of)).unwrap_or_default();
    Some(format!(
        "<{tag}>{}{}{mirror_of}</{tag}>",
        element("id", &id),
        element("url", url.as_str())
    ))
}

/// The content of each `<tag>`. The ones read here have no attributes and do not nest.
fn elements<'a>(text: &'a str, tag: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    let found: Vec<&str> =
        text.split(&open).skip(1).filter_map(|rest| Some(rest.split_once(&close)?.0)).collect();
    found.into_iter()
}
