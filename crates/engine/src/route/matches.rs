//! What routing comes to.

use harness_model::flow::Rule;
use harness_model::job::Job;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) const KILLED: &str = "the kill switch in config.yaml is on";

/// One run to make. As an entry of a job matrix, it also tells CI how to queue that job.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Match {
    pub title: String,
    pub group: String,
    /// It ends the group's running job, and does not wait for it.
    pub supersedes: bool,
    pub artifact: String,
    /// The login that will write, for a job that holds no such token.
    pub identity: String,
    pub url: String,
    pub rule: Option<String>,
    /// How many runs of its chain came before.
    pub length: u32,
    pub job: Job,
    /// Why the command that asked for this is refused. Its job says so, and runs nothing.
    pub refusal: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Ruling {
    pub rule: String,
    pub matched: bool,
    pub why: Option<String>,
}

#[derive(Debug, Default)]
pub struct Routed {
    pub matches: Vec<Match>,
    /// The route job cannot write, so these get a job too.
    pub refusals: Vec<Match>,
    pub rulings: Vec<Ruling>,
    /// Why the rules that came nearest did not match, or why none was tried.
    notes: Vec<String>,
    pub(crate) capped: bool,
}

impl Routed {
    pub(crate) fn of(found: Match) -> Self {
        match &found.refusal {
            Some(why) => {
                Self { notes: vec![why.clone()], refusals: vec![found], ..Self::default() }
            }
            None => Self { matches: vec![found], ..Self::default() },
        }
    }

    pub(crate) fn nothing(why: &str) -> Self {
        Self { notes: vec![why.to_owned()], ..Self::default() }
    }

    pub(crate) fn note(&mut self, rule: &Rule, why: Option<&String>, near: bool) {
        self.notes.extend(why.filter(|_| near).map(|why| format!("{}: {why}", rule.id)));
        self.rulings.push(Ruling {
            rule: rule.id.clone(),
            matched: why.is_none(),
            why: why.cloned(),
        });
    }

    pub fn reason(&self) -> String {
        let titles: Vec<&str> = self.matches.iter().map(|found| found.title.as_str()).collect();
        match (titles.is_empty(), self.notes.is_empty()) {
            (false, _) => format!("matched {}", titles.join(", ")),
            (true, false) => self.notes.join("; "),
            (true, true) => "no rule matches this event".to_owned(),
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        for found in other.matches {
            if self.matches.iter().all(|earlier| earlier.job.run != found.job.run) {
                self.matches.push(found);
            }
        }
        let new: Vec<_> = other.notes.into_iter().filter(|it| !self.notes.contains(it)).collect();
        self.notes.extend(new);
        self.refusals.extend(other.refusals);
    }
}

/// Sixteen hex digits that stand for `parts`.
pub fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}
