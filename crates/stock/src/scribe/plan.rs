//! The gates between a meeting's topics and the backlog. A rejected item is named only by its
//! position, since its words are what may not be shown.

use std::collections::BTreeMap;

use harness_model::effect::{Effect, Link};
use harness_model::plan::{Creation, Creations, Plan};
use harness_model::{Project, labels, text};
use serde::Deserialize;

use super::{Mode, Scribe, privacy};

const LONGEST_TITLE: usize = 200;
const LONGEST_COMMENT: usize = 2_000;
const LONGEST_BODY: usize = 15_000;
const CUT_NOTICE: &str = "\n\n*(Truncated.)*";
const BANNER: &str =
    "> This issue was machine-generated from meeting notes. Check it before acting on it.";

#[derive(Deserialize)]
pub(super) struct ScribeResult {
    topics: Vec<Topic>,
    new_issues: Vec<NewIssue>,
}

impl ScribeResult {
    pub(super) fn issue_numbers(&self) -> impl Iterator<Item = u64> {
        self.topics.iter().filter_map(|topic| topic.existing_issue)
    }
}

#[derive(Clone, Deserialize)]
struct Judgement {
    confidence: f64,
    public_safe: bool,
    public_safe_category: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Topic {
    topic: String,
    summary: String,
    existing_issue: Option<u64>,
    omit_reason: Option<String>,
    #[serde(flatten)]
    judgement: Judgement,
}

#[derive(Deserialize)]
struct NewIssue {
    title: String,
    body: String,
    labels: Option<Vec<String>>,
    #[serde(flatten)]
    judgement: Judgement,
}

pub(super) struct Observed {
    pub project: Project,
    /// The open issues among those that the result names.
    pub open: BTreeMap<u64, Thread>,
    pub titles: Vec<String>,
}

pub(super) struct Thread {
    pub url: String,
    pub comments: Vec<String>,
}

/// Why an item is not posted.
enum Stop {
    Rejected(String),
    /// Already there, or excluded by the mode.
    Skipped,
    PassedOver,
}

pub(super) fn plan(
    result: &ScribeResult,
    state: &Observed,
    settings: &Scribe,
    created: &Creations,
) -> Plan {
    let preview = settings.dry_run == Some(true);
    let mut plan = Plan::new(if preview { "preview" } else { "recorded" });
    let (mut links, mut stops) = (Vec::new(), Vec::new());
    for (position, topic) in merged(&result.topics) {
        match admit_topic(&topic, state, settings) {
            Ok((number, thread)) => {
                let item = state.project.issue(number);
                links.push(Link {
                    text: format!("{item}: {}", topic.topic),
                    url: thread.url.clone(),
                });
                let facts = [("topic".to_owned(), topic.topic)].into();
                plan.push(
                    format!("comment-{number}"),
                    &item,
                    Effect::comment(shortened(&topic.summary)),
                )
                .facts = facts;
            }
            Err(stop) => stops.push((format!("topic {position}"), stop)),
        }
    }
    let comments = plan.steps.len();
    let mut titles: Vec<_> = state.titles.iter().map(|title| words(title)).collect();
    for (index, issue) in result.new_issues.iter().enumerate() {
        if let Err(stop) = admit_issue(issue, &titles, settings) {
            stops.push((format!("new issue {}", index + 1), stop));
            continue;
        }
        titles.push(words(&issue.title));
        let key = format!("issue-{}", index + 1);
        if let Some(Creation::Made { url, .. }) = created.get(&key) {
            links.push(Link { text: issue.title.clone(), url: url.clone() });
        }
        let (body, labels) = (format!("{BANNER}\n\n{}", issue.body), vet_labels(issue, &mut plan));
        plan.push(
            key,
            &state.project,
            Effect::CreateIssue { title: issue.title.clone(), body, labels },
        );
    }

    let (issues, mut rejected, mut skipped) = (plan.steps.len() - comments, 0, 0);
    for (item, stop) in stops {
        match stop {
            Stop::Rejected(why) => {
                rejected += 1;
                plan.warn(format!("rejected {item}: {why}"));
            }
            Stop::Skipped => skipped += 1,
            Stop::PassedOver => {}
        }
    }
    let report = format!(
        "Scribe{} for {}: {comments} comments, {issues} new issues, {rejected} rejected, {skipped} skipped",
        if preview { " preview" } else { "" },
        state.project,
    );
    plan.push("report", &state.project, Effect::Noop { reason: report.clone() });
    if settings.notifies {
        plan.push(
            "notify",
            &state.project,
            Effect::Notify { text: report, links, webhook: super::WEBHOOK_VARIABLE },
        );
    }
    plan
}

/// One topic for each issue, with the position of its first part.
fn merged(topics: &[Topic]) -> Vec<(usize, Topic)> {
    let mut merged: Vec<(usize, Topic)> = Vec::new();
    for (index, topic) in topics.iter().enumerate() {
        let shares = |other: &Topic| {
            topic.existing_issue.is_some() && other.existing_issue == topic.existing_issue
        };
        let Some((_, whole)) = merged.iter_mut().find(|(_, other)| shares(other)) else {
            merged.push((index + 1, topic.clone()));
            continue;
        };
        let earlier = whole.judgement.clone();
        // An omitted part lends no words and no confidence, but can still make the whole unsafe.
        match (is_omitted(whole), is_omitted(topic)) {
            (_, true) => {}
            (true, false) => *whole = topic.clone(),
            (false, false) => {
                whole.summary += &format!("\n\n{}", topic.summary);
                whole.judgement.confidence = earlier.confidence.max(topic.judgement.confidence);
            }
        }
        if let Some(part) = [&earlier, &topic.judgement].into_iter().find(|part| !part.public_safe)
        {
            whole.judgement = part.clone();
        }
    }
    merged
}

fn is_omitted(topic: &Topic) -> bool {
    topic.omit_reason.as_ref().is_some_and(|reason| !reason.trim().is_empty())
}

fn admit_topic<'a>(
    topic: &Topic,
    state: &'a Observed,
    settings: &Scribe,
) -> Result<(u64, &'a Thread), Stop> {
    fit_to_publish(&topic.judgement)?;
    let number = topic.existing_issue.filter(|_| !is_omitted(topic)).ok_or(Stop::PassedOver)?;
    // Joined summaries are judged whole, and cut afterwards.
    gate(&topic.judgement, &topic.topic, &topic.summary, usize::MAX, settings)?;
    let thread =
        state.open.get(&number).ok_or(Stop::Rejected("its issue is not in the backlog".into()))?;
    let posted = thread.comments.iter().any(|comment| records(comment, topic));
    if posted || settings.mode == Mode::NewIssuesOnly {
        Err(Stop::Skipped)
    } else {
        Ok((number, thread))
    }
}

fn admit_issue(issue: &NewIssue, titles: &[String], settings: &Scribe) -> Result<(), Stop> {
    fit_to_publish(&issue.judgement)?;
    gate(&issue.judgement, &issue.title, &issue.body, LONGEST_BODY, settings)?;
    let filed = titles.contains(&words(&issue.title));
    if filed || settings.mode == Mode::CommentsOnly { Err(Stop::Skipped) } else { Ok(()) }
}

fn fit_to_publish(judgement: &Judgement) -> Result<(), Stop> {
    let category = judgement.public_safe_category.as_deref().unwrap_or("unspecified");
    if judgement.public_safe {
        Ok(())
    } else {
        Err(Stop::Rejected(format!("not fit to publish ({category})")))
    }
}

fn gate(
    judgement: &Judgement,
    title: &str,
    body: &str,
    longest: usize,
    settings: &Scribe,
) -> Result<(), Stop> {
    let both = format!("{title}\n{body}");
    let fault = if !(settings.min_confidence..=1.0).contains(&judgement.confidence) {
        "its confidence is below the minimum"
    } else if privacy::is_sensitive(&both) {
        "it holds an address, an identity number or a secret"
    } else if both.contains(|c| text::is_invisible(c) && c != '\u{FE0F}') {
        "it holds invisible characters"
    } else if title.chars().count() > LONGEST_TITLE || body.chars().count() > longest {
        "it is too long"
    } else if both.contains("```") {
        "it holds a code fence"
    } else {
        return Ok(());
    };
    Err(Stop::Rejected(fault.to_owned()))
}

/// Whether a comment already records this meeting.
fn records(comment: &str, topic: &Topic) -> bool {
    if let Some(url) = notes_url(&topic.summary) {
        let ends_there = |at: usize| !comment[at + url.len()..].starts_with(char::is_alphanumeric);
        return comment.match_indices(url).any(|(at, _)| ends_there(at));
    }
    let heading = topic.summary.trim().lines().next().unwrap_or_default().trim();
    let noted = harness_model::marker::Marker::split(comment)
        .and_then(|(mut marker, _)| marker.facts.remove("topic"));
    comment.contains(heading)
        && (noted.is_some_and(|noted| words(&noted) == words(&topic.topic))
            || words(comment).contains(&words(&topic.topic)))
}

fn notes_url(summary: &str) -> Option<&str> {
    let (url, _) = summary.rsplit_once("[Meeting notes](")?.1.split_once(')')?;
    url.starts_with("http").then_some(url)
}

/// The link to the notes survives the cut, since the next run looks for it.
fn shortened(summary: &str) -> String {
    if summary.chars().count() <= LONGEST_COMMENT {
        return summary.to_owned();
    }
    let link = notes_url(summary).map(|url| format!(" [Meeting notes]({url})")).unwrap_or_default();
    let room = LONGEST_COMMENT.saturating_sub(CUT_NOTICE.len() + link.len());
    format!("{}{CUT_NOTICE}{link}", summary.chars().take(room).collect::<String>())
}

fn vet_labels(issue: &NewIssue, plan: &mut Plan) -> Vec<String> {
    let asked = issue.labels.clone().filter(|labels| !labels.is_empty());
    let mut labels = asked.unwrap_or_else(|| vec!["meeting-notes".to_owned()]);
    labels.retain(|label| {
        let plain = label.chars().all(|c| c.is_ascii_alphanumeric() || "._/: +-".contains(c));
        let usable = plain
            && (1..=50).contains(&label.len())
            && label.trim() == label
            && !labels::is_control(label)
            && !privacy::is_sensitive(label);
        if !usable {
            plan.warn("left out a label that steers an agent or is malformed");
        }
        usable
    });
    labels
}

/// Text as it is compared: without case or punctuation.
fn words(text: &str) -> String {
    let text = text.to_lowercase();
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
