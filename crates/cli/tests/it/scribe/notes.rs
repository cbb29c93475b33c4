//! Where notes come from, and what of them the agent sees.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use harness_testkit::github::{Auth, MAINTAINER};
use harness_testkit::server::{Reply, Request, Server};
use harness_testkit::{Forge, on_each_forge};
use serde_json::json;

use super::{NOTES_URL, result, scribe, stage};
use crate::stage::{SHOW_CONTEXT, Stage, assert_holds};

const TOKEN: &str = "drive-access-0123";

fn context(stage: &Stage) -> String {
    stage.inside("scribe", &stage.repo.url(), SHOW_CONTEXT, &result(&[], &[]))
}

fn rsa_key(stage: &Stage) -> String {
    stage
        .github
        .env(Auth::App)
        .into_iter()
        .find(|(name, _)| name.ends_with("PRIVATE_KEY"))
        .unwrap()
        .1
}

on_each_forge!(files_are_scrubbed_before_the_agent_sees_them);
fn files_are_scrubbed_before_the_agent_sees_them(forge: Forge) {
    let stage = stage(forge);
    stage.repo.commit("main", "Document", &[("docs/guide.md", "x")]);
    let key = rsa_key(&stage);
    let notes = format!(
        "\u{FEFF}Attendees: Zoë Quill\r\n* Zoë Quill: call 415-555-0134\r\n{key}\r\nShip it.\r\nDetails\r\nOff the record."
    );
    stage.world.write("notes/a-2026-03-05.TXT", notes);
    stage.world.write("notes/empty.md", "");
    stage.world.write("notes/huge.md", "x".repeat((2 << 20) + 1));
    std::os::unix::fs::symlink(
        stage.world.write("outside", "Not notes."),
        stage.world.path("notes/link.md"),
    )
    .unwrap();
    let shown = context(&stage);
    assert_holds(
        &shown,
        &[
            "[attendee]: call [REDACTED]",
            "guard the exporter",
            "\"docs_downloaded\":2",
            "over 2 MiB",
            "docs/guide.md",
            "#3 [open]",
            "\"backlog_truncated\":false",
        ],
        &["Quill", "415", key.lines().nth(1).unwrap(), "Off the record", "Not notes"],
    );
    assert!(shown.find("Ship it.") < shown.find("guard the exporter"));
}

on_each_forge!(no_notes_is_a_skip_and_a_missing_folder_an_error);
fn no_notes_is_a_skip_and_a_missing_folder_an_error(forge: Forge) {
    let mut stage = stage(forge);
    stage.world.write("notes/sync-2026-03-04.md", " \n");
    assert_eq!(scribe(&stage, &[], &[]).ok().says("it is empty").json()["status"], "skipped");
    stage.world.set("SCRIBE_NOTES", "absent");
    scribe(&stage, &[], &[]).exits(2).says("SCRIBE_NOTES names absent");
}

fn drive(request: &Request) -> Reply {
    let authorised = request.header("authorization") == Some(&format!("Bearer {TOKEN}"));
    match request.path.as_str() {
        "/token" => Reply::json(200, &json!({"access_token": TOKEN})),
        _ if !authorised || request.query.get("q").is_some_and(|q| q.contains("forbidden")) => {
            Reply::new(403, "")
        }
        "/drive/v3/files" => {
            let file = |id| json!({"id": id, "createdTime": "2026-03-04T10:00:00Z", "webViewLink": NOTES_URL});
            Reply::json(200, &json!({"files": [file("broken"), file("good")]}))
        }
        "/drive/v3/files/good/export" => Reply::new(200, "From the cloud."),
        _ => Reply::new(503, ""),
    }
}

on_each_forge!(drive_is_read_with_a_read_only_token_and_a_broken_document_is_passed_over);
fn drive_is_read_with_a_read_only_token_and_a_broken_document_is_passed_over(forge: Forge) {
    let (mut stage, server) = (stage(forge), Server::http(drive));
    let key = json!({"client_email": "scribe@example.com", "private_key": rsa_key(&stage), "token_uri": format!("{}/token", server.url())});
    stage.world.write("key.json", key.to_string());
    stage
        .world
        .unset("SCRIBE_NOTES")
        .set("SCRIBE_SEARCH_QUERY", "Team's sync")
        .set("SCRIBE_DRIVE_URL", server.url());
    scribe(&stage, &[], &[]).exits(2).says("SCRIBE_DRIVE_CREDENTIALS");
    stage.world.set("SCRIBE_DRIVE_CREDENTIALS", "key.json");
    assert_holds(&context(&stage), &["From the cloud.", NOTES_URL, "503"], &[TOKEN]);

    let requests = server.requests();
    let form = String::from_utf8_lossy(&requests[0].body).into_owned();
    let claims = URL_SAFE_NO_PAD.decode(form.split('.').nth(1).unwrap()).unwrap();
    assert_holds(
        &String::from_utf8_lossy(&claims),
        &["/auth/drive.readonly\"", "scribe@example.com"],
        &[],
    );
    assert_holds(
        &requests[1].query["q"],
        &[r"name contains 'Team\'s sync'", "trashed = false", "createdTime > '"],
        &[],
    );
    assert_eq!(requests.iter().filter(|request| request.path.contains("broken")).count(), 3);

    stage.world.set("SCRIBE_NAME_FILTER", "forbidden");
    scribe(&stage, &[], &[]).exits(1).says("403");
}

on_each_forge!(the_backlog_is_truncated_when_over_five_issues_are_unseen);
fn the_backlog_is_truncated_when_over_five_issues_are_unseen(forge: Forge) {
    let stage = stage(forge);
    stage.pull("alice", &[("a", "a")]);
    assert_holds(&context(&stage), &["\"open_issue_total\":3", "\"backlog_truncated\":false"], &[]);
    // Only GitLab counts issues that it does not list.
    for truncated in [false, true].into_iter().filter(|_| stage.repo.is_gitlab()) {
        let unlisted = [(); 3].map(|()| stage.issue().number);
        stage.repo.gitlab(|it| it.confidential.extend(unlisted));
        assert_holds(&context(&stage), &[&format!("\"backlog_truncated\":{truncated}")], &[]);
    }
}

on_each_forge!(the_contents_token_reads_pull_requests_and_documents_and_writes_nothing);
fn the_contents_token_reads_pull_requests_and_documents_and_writes_nothing(forge: Forge) {
    let mut stage = stage(forge);
    stage.repo.commit("main", "Document", &[("docs/guide.md", "x")]);
    stage.pull("alice", &[("a", "a")]);
    let token = stage.github.token_for(MAINTAINER);
    stage.world.set("CONTENTS_TOKEN", &token);
    let (seen, paths) = std::sync::mpsc::channel();
    let secret = token.clone();
    stage.github.traffic().inject(move |call| {
        if call.request.header("authorization").is_some_and(|it| it.contains(&secret)) {
            seen.send((call.write.is_some(), call.request.path.clone())).unwrap();
        }
        None
    });
    let result = result(&[], &[super::new_issue("Cache")]);
    let shown = stage.inside("scribe", &stage.repo.url(), &format!("{SHOW_CONTEXT}; env"), &result);
    assert_holds(&shown, &["docs/guide.md", "Guard the exporter"], &["CONTENTS_TOKEN", &token]);
    let paths: Vec<_> = paths.try_iter().collect();
    assert!(paths.len() >= 2 && paths.iter().all(|(write, _)| !write), "{paths:?}");
    assert_eq!(stage.newest_issue().title, "Cache");
}
