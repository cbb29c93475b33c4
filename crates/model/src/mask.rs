//! Finding and hiding secrets: any credential by its shape, and the live ones by value.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use crate::Secret;

pub const REDACTED: &str = "[REDACTED]";
const LIVE: &str = "live credential";
/// Anything shorter is a word such as `test`, and masking it would wreck ordinary text.
const SHORTEST_LIVE: usize = 8;
const SHORTEST_PART: usize = 20;
const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

struct Shape {
    kind: &'static str,
    /// Every match holds one of these. The pattern is compiled only once one has been seen.
    keywords: &'static [&'static str],
    /// With a group, only the group is secret.
    pattern: &'static str,
    /// False for shapes that examples and fixtures share: masked, but no ground to block a push.
    certain: bool,
}

const fn token(
    kind: &'static str,
    keywords: &'static [&'static str],
    pattern: &'static str,
) -> Shape {
    Shape { kind, keywords, pattern, certain: true }
}

const SHAPES: [Shape; 19] = [
    token(
        "GitHub token",
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        r"ghs_\d+_[\w-]+\.[\w-]+\.[\w-]+|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}",
    ),
    token(
        "GitLab token",
        &["glpat-", "gldt-", "glrt-", "glcbt-", "glptt-", "gloas-", "glagent-"],
        r"gl(?:pat|dt|rt|cbt|ptt|oas|agent)-[\w-]{20,}(?:\.\w{2}\.\w{9})?",
    ),
    token("Atlassian token", &["ATATT3", "ATCTT3"], r"AT[AC]TT3[\w=-]{30,}"),
    token("Anthropic key", &["sk-ant-"], r"sk-ant-[a-z]+\d\d-[\w-]{20,}"),
    token(
        "model provider key",
        &["sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-v1-", "T3BlbkFJ"],
        r"\bsk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{32,}|\w{20}T3BlbkFJ\w{20})",
    ),
    token("AWS access key", &["AKIA", "ASIA"], r"\bA[KS]IA[A-Z0-9]{16}\b"),
    token(
        "AWS secret key",
        &["secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey"],
        r#"(?i)secret_?access_?key["']?\s*[:=]\s*["']?([A-Z0-9/+]{40})"#,
    ),
    token(
        "Google credential",
        &["AIza", "ya29.", "GOCSPX-"],
        r"\b(?:AIza[\w-]{35}|ya29\.(?:c\.)?[\w-]{30,}|GOCSPX-[\w-]{28})",
    ),
    token(
        "Slack token",
        &["xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-"],
        r"\bx(?:ox[abprs]|app)-\d[A-Za-z0-9-]{18,}",
    ),
    token(
        "Slack webhook",
        &["hooks.slack.com/"],
        r"hooks\.slack\.com/(?:services|workflows|triggers)/(\w+/[\w/]{8,})",
    ),
    token("Stripe key", &["k_live_"], r"\b[sr]k_live_[A-Za-z0-9]{20,}"),
    token("npm token", &["npm_"], r"\bnpm_[A-Za-z0-9]{36}\b"),
    token("PyPI token", &["pypi-AgE"], r"pypi-AgE[\w-]{50,}"),
    token("Hugging Face token", &["hf_"], r"\bhf_[A-Za-z0-9]{34,}\b"),
    token("Azure storage key", &["AccountKey="], r"AccountKey=([A-Za-z0-9+/]{86}==)"),
    // The body never spans two dashes, so a text full of headers is still scanned once.
    token(
        "private key",
        &["PRIVATE KEY"],
        r#"(?x) -----BEGIN[\ A-Z0-9]*PRIVATE\ KEY(?:\ BLOCK)?-----
           (?: (?:-?[A-Za-z0-9+/=\s\\:,.>"'\#*])*? [A-Za-z0-9+/]{12} (?:-?[A-Za-z0-9+/=\s\\:,.>"'\#*])*
               -{5,6}END[\ A-Z0-9]*-----
             | (?: (?:\s|\\[nr])+ [A-Za-z0-9+/=]{20,} )+ )"#,
    ),
    Shape {
        kind: "JSON web token",
        keywords: &[".eyJ"],
        pattern: r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
        certain: false,
    },
    Shape {
        kind: "password in a URL",
        keywords: &["://"],
        pattern: r"://[\w.%+-]*:([\w%!~+=.-][^\s/@`]{2,})@",
        certain: false,
    },
    Shape {
        kind: "authorization header",
        keywords: &["uthorization", "UTHORIZATION", "PRIVATE-TOKEN", "rivate-token", "-api-key"],
        pattern: r#"(?ix) (?:authorization["']?[:=]\ *["']?(?:bearer|basic|token)\ +
                    | (?:private-token|x-api-key)["']?:\ *["']?) ([\w.~+/=-]{16,})"#,
        certain: false,
    },
];

static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

/// One automaton over all the keywords, and the shape that each belongs to.
static KEYWORDS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let all = SHAPES.iter().enumerate().flat_map(|(i, s)| s.keywords.iter().map(move |k| (*k, i)));
    let (keywords, shapes): (Vec<_>, Vec<_>) = all.unzip();
    (automaton(keywords), shapes)
});

/// Masks credentials. It can learn new ones while it is shared.
#[derive(Default)]
pub struct Masker(Mutex<Live>);

#[derive(Default)]
struct Live {
    spellings: BTreeSet<String>,
    /// Built on first use.
    automaton: Option<AhoCorasick>,
}

impl Masker {
    pub fn new(live: impl IntoIterator<Item = Secret>) -> Self {
        let masker = Self::default();
        live.into_iter().for_each(|secret| masker.add(secret));
        masker
    }

    pub fn add(&self, secret: Secret) {
        let value = secret.expose().trim();
        // An `Authorization` value, or a key of several lines, may leak one part at a time.
        let parts = value.split_whitespace().filter(|part| part.len() >= SHORTEST_PART);
        let mut live = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if value.len() >= SHORTEST_LIVE {
            live.spellings.extend(spellings(value).into_iter().chain(parts.map(str::to_owned)));
            live.automaton = None;
        }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans = self.live_spans(text.as_bytes());
        for (_, pattern) in candidates(text.as_bytes()) {
            let found = pattern.captures_iter(text.as_bytes());
            spans.extend(found.filter_map(|found| Some(found.get(1).or(found.get(0))?.range())));
        }
        redact(text, spans)
    }

    /// A copy without the live credentials. Other secrets stay, for the checks that look for them.
    pub fn mask_live(&self, value: &Value) -> Value {
        map_strings(value, &|text| redact(text, self.live_spans(text.as_bytes())).into_owned())
    }

    /// A copy without any secret.
    pub fn mask_json(&self, value: &Value) -> Value {
        map_strings(value, &|text| self.mask(text).into_owned())
    }

    /// The kind of a secret that the bytes hold, if they surely hold one.
    pub fn find(&self, bytes: &[u8]) -> Option<&'static str> {
        if self.live().is_some_and(|live| live.is_match(bytes)) {
            return Some(LIVE);
        }
        let mut certain = candidates(bytes).filter(|(shape, _)| shape.certain);
        // AWS ends the keys in its documentation so, and tests copy them.
        let is_real = |found: &[u8]| !(found.len() == 20 && found.ends_with(b"EXAMPLE"));
        certain
            .find(|(_, pattern)| pattern.find_iter(bytes).any(|found| is_real(found.as_bytes())))
            .map(|(shape, _)| shape.kind)
    }

    fn live(&self) -> Option<AhoCorasick> {
        let Live { spellings, automaton: built } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (!spellings.is_empty()).then(|| built.get_or_insert_with(|| automaton(&*spellings)).clone())
    }

    fn live_spans(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let spans =
            |live: AhoCorasick| live.find_overlapping_iter(bytes).map(|m| m.range()).collect();
        self.live().map(spans).unwrap_or_default()
    }
}

impl std::fmt::Debug for Masker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Masker(..)")
    }
}

/// Edits keys as well as values.
fn map_strings(value: &Value, edit: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => edit(text).into(),
        Value::Array(items) => items.iter().map(|item| map_strings(item, edit)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (edit(name), map_strings(field, edit))).collect()
        }
        other => other.clone(),
    }
}

fn redact(text: &str, mut spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut done) = (String::new(), 0);
    for span in spans {
        if span.start > done || masked.is_empty() {
            masked.push_str(&text[done..span.start]);
            masked.push_str(REDACTED);
        }
        done = done.max(span.end);
    }
    Cow::Owned(masked + &text[done..])
}

fn automaton(patterns: impl IntoIterator<Item = impl AsRef<[u8]>>) -> AhoCorasick {
    let mut builder = AhoCorasick::builder();
    builder.kind(Some(AhoCorasickKind::ContiguousNFA));
    builder.build(patterns).expect("credentials are far below the automaton's size limit")
}

/// The shapes whose keywords occur.
fn candidate_shapes(bytes: &[u8]) -> BTreeSet<usize> {
    let (keywords, shapes) = &*KEYWORDS;
    let hits = keywords.find_overlapping_iter(bytes).filter(|hit| {
        // Nearly every text has a URL, and nearly none has a user in it.
        let authority = bytes[hit.end()..].iter().take_while(|b| !b" \n/".contains(b));
        &bytes[hit.range()] != b"://" || authority.into_iter().any(|b| *b == b'@')
    });
    hits.map(|hit| shapes[hit.pattern().as_usize()]).collect()
}

fn candidates(bytes: &[u8]) -> impl Iterator<Item = (&'static Shape, &'static Regex)> {
    candidate_shapes(bytes).into_iter().map(|index| {
        let compile = || RegexBuilder::new(SHAPES[index].pattern).unicode(false).build();
        (&SHAPES[index], PATTERNS[index].get_or_init(|| compile().expect("a tested pattern")))
    })
}

/// A value as it looks raw, in JSON, in a URL, in hex and inside base64.
fn spellings(value: &str) -> Vec<String> {
    let json = Value::from(value).to_string();
    let mut encoded = vec![hex::encode(value), hex::encode_upper(value)];
    for offset in 0..3 {
        // Characters at either end also depend on the neighbouring bytes, so they are left out.
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let both = [STANDARD_NO_PAD, URL_SAFE_NO_PAD];
        encoded.extend(both.map(|base| base.encode(&shifted)[own.clone()].to_owned()));
    }
    // Encoders wrap their lines, which leaves one half of a token whole.
    let long = encoded.iter().filter(|text| text.len() >= 2 * SHORTEST_PART);
    let halves = long.flat_map(|text| <[&str; 2]>::from(text.split_at(text.len() / 2)));
    let mut all: Vec<_> = halves.map(str::to_owned).collect();
    all.extend(encoded);
    all.extend([value.to_owned(), json[1..json.len() - 1].to_owned()]);
    all.extend(
        [URL_RESERVED, NON_ALPHANUMERIC].map(|set| utf8_percent_encode(value, set).to_string()),
    );
    all
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    fn filler(length: usize) -> String {
        "A1B2C3".chars().cycle().take(length).collect()
    }

    #[test]
    fn every_shape_is_masked() {
        let f = filler;
        let edge = |word| format!("-----{word} RSA {} KEY-----", "PRIVATE");
        let samples = [
            format!("ghp_{}", f(36)),
            format!("glpat-{}", f(20)),
            format!("ATATT3{}", f(60)),
            format!("sk-ant-api03-{}", f(80)),
            format!("sk-proj-{}", f(60)),
            format!("AKIA{}", f(16)),
            format!("aws_secret_access_key = {}", f(40)),
            format!("AIza{}", f(35)),
            format!("xoxb-1{}", f(30)),
            format!("https://hooks.slack.com/services/T0/B0/{}", f(24)),
            format!("sk_live_{}", f(24)),
            format!("npm_{}", f(36)),
            format!("pypi-AgE{}", f(60)),
            format!("hf_{}", f(34)),
            format!("AccountKey={}==", f(86)),
            format!("{}\n{}\nA1B2==\n{}", edge("BEGIN"), f(64), edge("END")),
            format!("eyJ{0}.eyJ{0}.{0}", f(12)),
            format!("https://me:{}@example.com/", f(9)),
            format!("Authorization: Bearer {}", f(20)),
        ];
        assert_eq!(samples.len(), SHAPES.len());
        for (sample, shape) in samples.iter().zip(&SHAPES) {
            let (masker, text) = (Masker::default(), format!("é {sample} end"));
            let masked = masker.mask(&text);
            assert!(!masked.contains("A1B2") && masked.ends_with(" end"), "{masked}");
            assert_eq!(masker.mask(&masked), masked);
            assert_eq!(masker.find(text.as_bytes()), shape.certain.then_some(shape.kind));
        }
    }

    #[test]
    fn ordinary_text_compiles_no_pattern() {
        let text = "The task-runner token at https://example.com:8080/@a fails; ask a@example.com.";
        assert!(candidate_shapes(text.as_bytes()).is_empty());
        assert!(matches!(Masker::new([Secret::new("task")]).mask(text), Cow::Borrowed(_)));
    }

    proptest::proptest! {
        #[test]
        fn a_live_secret_is_masked_in_any_encoding(
            value in r#"[a-z0-9*?\\"/+é\[]{32,48}"#,
            before in "[A-Z ]{0,70}",
        ) {
            let masker = Masker::default();
            masker.add(Secret::new(&value));
            let text = format!("{before}{value}.");
            proptest::prop_assert_eq!(masker.mask(&text), format!("{before}{REDACTED}."));
            let mut wrapped = STANDARD.encode(&text);
            wrapped.insert(wrapped.len().min(76), '\n');
            let url = utf8_percent_encode(&text, URL_RESERVED).to_string();
            for encoded in [wrapped, url, hex::encode(&text), serde_json::json!(text).to_string()] {
                proptest::prop_assert_eq!(masker.find(encoded.as_bytes()), Some(LIVE));
                proptest::prop_assert_eq!(masker.find(masker.mask(&encoded).as_bytes()), None);
            }
        }
    }
}
