//! Semantic versions.

use std::cmp::Ordering;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    pre: Vec<Identifier>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Text(String),
}

fn number(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn identifier(text: &str) -> Option<Identifier> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return None;
    }
    Some(number(text).map_or_else(|| Identifier::Text(text.to_owned()), Identifier::Number))
}

impl Version {
    /// Reads `MAJOR.MINOR.PATCH`, with an optional `-PRE.RELEASE`.
    pub fn parse(text: &str) -> Option<Self> {
        let (core, pre) = match text.split_once('-') {
            Some((core, pre)) => (core, pre.split('.').map(identifier).collect::<Option<_>>()?),
            None => (text, Vec::new()),
        };
        let numbers: Vec<u64> = core.split('.').map(number).collect::<Option<_>>()?;
        let [major, minor, patch] = numbers[..] else { return None };
        Some(Self { major, minor, patch, pre })
    }

    /// Whether this is a release that `^required` allows.
    pub fn satisfies_caret(&self, required: &Self) -> bool {
        let compatible = match (required.major, required.minor) {
            (0, 0) => self.core() == required.core(),
            (0, minor) => self.major == 0 && self.minor == minor,
            (major, _) => self.major == major,
        };
        compatible && self.pre.is_empty() && self >= required
    }

    fn core(&self) -> (u64, u64, u64) {
        (self.major, self.minor, self.patch)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let released = self.pre.is_empty().cmp(&other.pre.is_empty());
        self.core().cmp(&other.core()).then(released).then_with(|| self.pre.cmp(&other.pre))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
