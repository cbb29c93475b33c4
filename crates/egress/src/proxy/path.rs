//! The path that a server will act on.

use percent_encoding::percent_decode_str;

use super::refusal::{Denial, Reason};

#[derive(Debug)]
pub(super) struct RequestPath {
    /// What is sent on: the client's own encoding, with no dot segment or doubled slash.
    pub sent: String,
    /// What rules are matched against: decoded, but for `%2F`.
    pub matched: String,
    pub has_encoded_slash: bool,
}

impl RequestPath {
    pub(super) fn new(raw: &str) -> Result<Self, Denial> {
        let ambiguous = |what| Denial::new(Reason::Ambiguous, format!("the path has {what}"));
        let rest = raw.strip_prefix('/').ok_or_else(|| ambiguous("no leading slash"))?;
        let mut segments = Vec::new();
        let mut folder = false;
        for segment in rest.split('/') {
            let decoded = percent_decode_str(segment).decode_utf8();
            let decoded = decoded.map_err(|_| ambiguous("bytes that are not UTF-8"))?;
            folder = matches!(&*decoded, "" | "." | "..");
            if decoded == ".." {
                segments.pop();
            } else if !folder {
                check(&decoded).map_err(ambiguous)?;
                segments.push((segment, decoded));
            }
        }
        let mut path =
            Self { sent: String::new(), matched: String::new(), has_encoded_slash: false };
        for (segment, decoded) in segments.into_iter().chain(folder.then(|| ("", "".into()))) {
            path.has_encoded_slash |= decoded.contains('/');
            path.sent.extend(["/", segment]);
            path.matched.extend(["/", &decoded.replace('/', "%2F")]);
        }
        Ok(path)
    }

    /// Every path that some server would take this one for. A deny rule is tried on them all.
    pub(super) fn readings(&self) -> Vec<String> {
        let decoded = percent_decode_str(&self.matched).decode_utf8_lossy().to_lowercase();
        let names = decoded.split('/').map(|segment| without_parameters(segment).trim());
        let bare: String =
            names.filter(|name| !name.is_empty()).flat_map(|name| ["/", name]).collect();
        let trimmed = self.matched.trim_end_matches('/');
        // Rails reads an extension as a format, and routes on the rest.
        let stem = bare.strip_suffix(".json").unwrap_or(&bare).to_owned();
        vec![trimmed.to_owned(), format!("{trimmed}/"), format!("{bare}/"), bare, stem]
    }
}

fn without_parameters(segment: &str) -> &str {
    segment.split(';').next().unwrap_or_default()
}

/// Refuses a segment that climbs out of its folder on servers that decode twice, split at an
/// encoded slash or drop `;parameters`.
fn check(decoded: &str) -> Result<(), &'static str> {
    let twice = percent_decode_str(decoded).decode_utf8_lossy();
    if twice.contains(|c: char| c == '\\' || c.is_control()) {
        return Err("a backslash or a control character");
    }
    if twice.split('/').any(|piece| matches!(without_parameters(piece).trim(), "." | "..")) {
        return Err("a disguised dot segment");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn paths_are_resolved_before_they_are_matched() {
        for (raw, sent, matched) in [
            ("/", "/", "/"),
            ("/..", "/", "/"),
            ("/a/../b", "/b", "/b"),
            ("/a/%2e%2E/b/", "/b/", "/b/"),
            ("//a/./b//c", "/a/b/c", "/a/b/c"),
            ("/%61dmin", "/%61dmin", "/admin"),
            ("/@scope%2fname", "/@scope%2fname", "/@scope%2Fname"),
        ] {
            let path = RequestPath::new(raw).unwrap();
            assert_eq!((path.sent.as_str(), path.matched.as_str()), (sent, matched), "{raw}");
        }
    }

    #[test]
    fn paths_that_servers_read_differently_are_refused() {
        for raw in ["*", "/a/..;/b", "/a/..%2fb", "/a/%252e%252e/b", "/a\\b", "/a%00", "/%c0%ae"] {
            assert_eq!(RequestPath::new(raw).unwrap_err().reason, Reason::Ambiguous, "{raw}");
        }
    }

    proptest! {
        #[test]
        fn what_is_sent_needs_no_further_resolving(raw in "(/(a|\\.|%2e|%2f|%25|;){0,3}){1,5}") {
            if let Ok(path) = RequestPath::new(&raw) {
                let again = RequestPath::new(&path.sent).unwrap();
                prop_assert_eq!((again.sent, again.matched), (path.sent, path.matched));
            }
        }
    }
}
