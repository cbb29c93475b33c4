//! Results that state a judgement, and the effects that code derives from them.

use harness_model::agent::AgentDef;
use harness_model::effect::{EffectKind, Reaction};
use harness_model::grant::Allowance;
use harness_model::{ItemKind, labels, text};
use serde::Deserialize;

use super::result::{Asked, CustomResult, Entry};
use crate::knobs::Knobs;
use crate::{Error, Run, Work};

pub(super) enum Report {
    /// With `thumbs_up`, one is given for no findings and withdrawn otherwise.
    Findings { thumbs_up: bool },
    /// `labels` is `None` if none may be added.
    Health { comment: Comments, labels: Option<Allowance> },
}

#[derive(Clone, Copy)]
pub(super) enum Comments {
    Always,
    NeedsImprovement,
    Off,
}

#[derive(Deserialize)]
struct Findings {
    verdict: String,
    summary: String,
    findings: Vec<Finding>,
    #[serde(default)]
    reactions: Vec<React>,
}

#[derive(Deserialize)]
struct Finding {
    file: String,
    line: Option<u64>,
    severity: String,
    comment: String,
}

#[derive(Deserialize)]
struct React {
    reaction: Reaction,
    remove: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Health {
    issue_type: String,
    verdict: String,
    score: u8,
    summary: String,
    missing_info: Vec<String>,
    suggested_labels: Vec<String>,
    redaction_warning: Option<String>,
}

impl Report {
    pub(super) fn read(def: &AgentDef, knobs: &mut Knobs) -> Option<Self> {
        if knobs.choice("report", "", &[("findings", true), ("health", false)])? {
            let thumbs_up = knobs.choice("thumbs_up", "", &[("true", true), ("false", false)]);
            return Some(Self::Findings { thumbs_up: thumbs_up.unwrap_or(false) });
        }
        let modes = [
            ("always", Comments::Always),
            ("needs-improvement", Comments::NeedsImprovement),
            ("off", Comments::Off),
        ];
        let comment = knobs.choice("comment_mode", "ISSUE_HEALTH_COMMENT_MODE", &modes);
        let modes = [("existing-only", true), ("off", false)];
        let labelling = knobs.choice("label_mode", "ISSUE_HEALTH_LABEL_MODE", &modes);
        let labels = def.grant.0.get(&EffectKind::AddLabels).filter(|_| labelling != Some(false));
        Some(Self::Health { comment: comment.unwrap_or(Comments::Always), labels: labels.cloned() })
    }

    pub(super) fn kind(&self) -> ItemKind {
        if matches!(self, Self::Findings { .. }) { ItemKind::Pull } else { ItemKind::Issue }
    }

    pub(super) async fn effects(&self, run: Run<'_>, work: &Work) -> Result<CustomResult, Error> {
        let item = run.item(self.kind())?;
        let (verdict, effects) = match self {
            Self::Findings { thumbs_up } => {
                let (result, pull): (Findings, _) =
                    (work.parse()?, run.code()?.1.pull(item).await?);
                let seen = run.job.pins.head.as_ref().unwrap_or(&pull.head_sha);
                let mut effects = vec![sticky(result.comment(seen))];
                if *thumbs_up {
                    let own = result.reactions.iter().filter(|r| r.reaction != Reaction::ThumbsUp);
                    effects.extend(
                        own.map(|&React { reaction, remove }| Asked::React { reaction, remove }),
                    );
                    // It would vouch for commits that nobody has read.
                    let remove = Some(!result.findings.is_empty() || *seen != pull.head_sha);
                    effects.push(Asked::React { reaction: Reaction::ThumbsUp, remove });
                }
                (result.verdict, effects)
            }
            Self::Health { comment, labels: allowance } => {
                let result: Health = work.parse()?;
                let wanted = match comment {
                    Comments::Always => true,
                    Comments::NeedsImprovement => {
                        ["needs_info", "not_actionable"].contains(&&*result.verdict)
                    }
                    Comments::Off => false,
                };
                let mut effects = Vec::from_iter(wanted.then(|| sticky(result.comment())));
                if let Some(allowance) = allowance {
                    let existing = run.tracker()?.labels(&item.project).await?.into_iter();
                    let fits = |name: &String| {
                        labels::contains(&result.suggested_labels, name)
                            && allowance.admits(name, true)
                            && (!labels::is_control(name) || allowance.names(name))
                    };
                    let labels: Vec<_> = existing.map(|label| label.name).filter(fits).collect();
                    effects.extend((!labels.is_empty()).then_some(Asked::AddLabels { labels }));
                }
                (result.verdict, effects)
            }
        };
        let effects = effects.into_iter().map(|asked| Entry { on: None, asked }).collect();
        Ok(CustomResult { outcome: Some(verdict.replace('_', "-")), effects })
    }
}

fn sticky(body: String) -> Asked {
    Asked::Comment { body, sticky: Some(true) }
}

fn words(name: &str) -> String {
    text::inline(&name.replace('_', " "))
}

impl Findings {
    fn comment(&self, head: &str) -> String {
        let (head, summary) =
            (text::code(text::truncate(head, 12)), text::contained(&self.summary));
        let mut body = format!("**Review: {}** at {head}\n\n{summary}", words(&self.verdict));
        for Finding { file, line, severity, comment } in &self.findings {
            let place = text::code(&line.map_or(file.clone(), |line| format!("{file}:{line}")));
            body +=
                &format!("\n\n#### {} · {place}\n\n{}", words(severity), text::contained(comment));
        }
        body
    }
}

impl Health {
    fn comment(&self) -> String {
        let (verdict, kind) = (words(&self.verdict), words(&self.issue_type));
        let summary = text::contained(&self.summary);
        let mut body =
            format!("**Issue health: {verdict}** ({kind}, {}/100)\n\n{summary}\n", self.score);
        body.extend(self.missing_info.iter().map(|lack| format!("\n- {}", text::inline(lack))));
        let warning = self.redaction_warning.iter().filter(|warning| !warning.trim().is_empty());
        body.extend(
            warning.map(|warning| format!("\n\n**Please redact:** {}", text::inline(warning))),
        );
        body
    }
}
