//! An item and a branch as they were at an earlier moment.

use harness_git::Git;
use harness_model::tracker::{Happened, HistoryEntry, Issue};
use harness_model::{Error, labels};
use jiff::Timestamp;
use serde_json::{Value, json};

/// As an item of a case. A body that was edited later cannot be restored, and is left out.
pub(super) fn item(issue: &Issue, history: &[HistoryEntry], moment: Timestamp) -> Value {
    let (past, later) = history.split_at(history.partition_point(|entry| entry.at <= moment));
    let (mut names, mut state) = (Vec::new(), "open");
    for entry in past {
        match &entry.what {
            Happened::Labeled(name) => names.push(name),
            Happened::Unlabeled(name) => names.retain(|it| !labels::same(it, name)),
            Happened::Closed | Happened::Merged => state = "closed",
            Happened::Reopened => state = "open",
            _ => {}
        }
    }
    let title = later.iter().find_map(|entry| match &entry.what {
        Happened::Renamed(earlier) => Some(earlier),
        _ => None,
    });
    let mut item = json!({
        "number": issue.item.number, "title": title.unwrap_or(&issue.title), "author": issue.author.login,
        "created": issue.created_at, "state": state, "labels": names,
    });
    if later.iter().all(|entry| entry.what != Happened::BodyEdited) {
        item["body"] = issue.body.as_str().into();
    }
    item
}

/// The last commit on a line of first parents that has nothing newer than `moment` behind it.
pub(super) async fn commit(
    git: &Git,
    range: &[&str],
    moment: Timestamp,
) -> Result<Option<String>, Error> {
    let list = async |options: &[&str], range: &[&str]| {
        git.run(&["rev-list", "--timestamp"]).args(options).args(range).args(["--"]).text().await
    };
    let is_past = |line: &&str| {
        line.split(' ')
            .next()
            .and_then(|time| time.parse().ok())
            .is_some_and(|time: i64| time <= moment.as_second())
    };
    let line = list(&["--first-parent", "--reverse"], range).await?;
    let Some((_, id)) = line.lines().take_while(is_past).last().and_then(|it| it.split_once(' '))
    else {
        return Ok(None);
    };
    // A wrong clock can hide a later commit behind a merge.
    Ok(list(&[], &[id]).await?.lines().all(|line| is_past(&line)).then(|| id.to_owned()))
}
