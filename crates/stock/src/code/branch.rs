//! Which branch the work goes to, and which it is meant for.

use harness_model::change::{ChangeSet, RemoteBranch};
use harness_model::failure::{Category, Failure};
use harness_model::pull::Pull;
use harness_model::{Item, Project, text};
use sha2::{Digest, Sha256};

const LONGEST_SLUG: usize = 60;

/// The name of an issue's branch, made from the name that the agent chose.
pub(crate) fn name(prefix: &str, chosen: &str) -> String {
    let own = prefix.rsplit('/').next().unwrap_or_default();
    let last = chosen.rsplit('/').next().unwrap_or_default();
    let mut slug = String::new();
    let mut in_gap = false;
    for c in last.strip_prefix(own).unwrap_or(last).to_lowercase().chars() {
        let plain = c.is_ascii_alphanumeric() || c == '-';
        if plain || !in_gap {
            slug.push(if plain { c } else { '-' });
        }
        in_gap = !plain;
    }
    if slug.len() > LONGEST_SLUG {
        slug =
            format!("{}-{}", &slug[..LONGEST_SLUG - 9], hex::encode(&Sha256::digest(&slug)[..4]));
    }
    match slug.trim_matches('-') {
        "" => format!("{prefix}impl"),
        slug => format!("{prefix}{slug}"),
    }
}

/// The branch that the agent starts on.
pub(super) fn from_title(prefix: &str, title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    name(prefix, &words.take(6).collect::<Vec<_>>().join("-"))
}

/// Whether a pull request's description closes the issue, or says that it is related to it.
pub(super) fn refers_to(pull: &Pull, issue: &Item, home: &Project) -> bool {
    let body = pull.issue.body.replace("elated to [", "elated to ").replace("Closes [", "Closes ");
    let body = body.replace("Related to", "Closes").replace("related to", "closes");
    text::closing_references(&body).iter().any(|closing| closing.names(issue, home))
}

/// The base of the pull request. A choice that is merely unexpected is corrected, with a warning.
pub(super) fn target(
    chosen: &str,
    default: &str,
    allowed: Option<&[String]>,
) -> Result<(String, Option<String>), Failure> {
    let refuse = |detail| Err(Category::BranchValidation.because(detail));
    let (target, warning) = match allowed {
        Some(list) if list.iter().any(|entry| entry == "*" || entry == chosen) => (chosen, None),
        Some(list) => {
            return refuse(format!(
                "The agent chose {chosen}; the allowed branches are {}.",
                list.join(", ")
            ));
        }
        None if chosen == default => (default, None),
        None => (
            default,
            Some(format!(
                "the pull request is for {default}, not {chosen}: `allowed_target_branches` is not set"
            )),
        ),
    };
    Ok((target.to_owned(), warning))
}

/// The forge's branch that the work would go to, if it exists: the one that an earlier `apply`
/// pushed to, or else the one of that name.
pub(crate) fn existing<'a>(change: &'a ChangeSet, wanted: &str) -> Option<&'a RemoteBranch> {
    let named = change.remote.iter().find(|branch| branch.name == wanted);
    named
        .filter(|branch| branch.has_change)
        .or(change.remote.iter().find(|branch| branch.has_change))
        .or(named)
}

/// The branch to push to, or why the work is no longer needed. `has_pull` is whether a pull request
/// is open from the [`existing`] branch.
pub(crate) fn choose(change: &ChangeSet, wanted: &str, has_pull: bool) -> Result<String, String> {
    let found = existing(change, wanted);
    if let Some(pushed) = found.filter(|branch| branch.has_change) {
        return Ok(pushed.name.clone());
    }
    let rival = |branch: &&RemoteBranch| {
        let moved = branch.before.as_ref() != Some(&branch.head);
        branch.only_ours && moved && (branch.before.is_none() || branch.name == wanted)
    };
    if let Some(rival) = change.remote.iter().find(rival) {
        return Err(format!("another run pushed {} first", rival.name));
    }
    if has_pull || found.is_none_or(|found| found.only_ours) {
        return Ok(wanted.to_owned());
    }
    let free = |name: &String| change.remote.iter().all(|branch| branch.name != *name);
    Ok((2..).map(|number| format!("{wanted}-{number}")).find(free).unwrap_or_default())
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_branch_is_named_after_the_trusted_number() {
        let prefix = "agent/42-";
        for (chosen, expected) in [
            ("Fix/My Thing", "agent/42-my-thing"),
            ("agent/99-x", "agent/42-99-x"),
            ("agent/42-", "agent/42-impl"),
            ("agent/42-a--b__é_c", "agent/42-a--b-c"),
        ] {
            assert_eq!(name(prefix, chosen), expected);
        }
        let [one, other] = ["x", "y"].map(|end| name(prefix, &("a".repeat(70) + end)));
        assert_eq!(one.len(), "agent/42-".len() + 60);
        assert_ne!(one, other);
        assert_eq!(name(prefix, &one), one);
        assert_eq!(from_title(prefix, "Crash in src/lib.rs!"), "agent/42-crash-in-src-lib-rs");
    }
}
