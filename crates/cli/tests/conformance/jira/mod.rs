//! The Jira client and its fake, against Atlassian's OpenAPI description and ADF schema.

mod data_center;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use harness_testkit::Output;
use serde_json::{Value, json};

use crate::github::openapi::Description;

/// The description's own examples and prose put null here, though its schemas do not.
const NULLABLE: [&str; 3] = ["/items/0/from: ", "/items/0/to: ", "/assignee body at /accountId: "];

static TRAFFIC: LazyLock<Vec<Value>> = LazyLock::new(|| crate::contract_traffic("contract::jira"));

fn to_cloud() -> impl Iterator<Item = &'static Value> {
    TRAFFIC.iter().filter(|exchange| exchange["path"].as_str().unwrap().starts_with("/rest/api/3/"))
}

#[test]
fn all_traffic_agrees_with_jira_clouds_description() {
    let Some(spec) = crate::spec("jira-cloud.json.gz", "Jira's requests and replies") else {
        return;
    };
    let whole = Output::of(Command::new("gzip").arg("-dc").arg(spec)).ok().json();
    let mut description = Description::new(whole, "");
    // One reply is nested too deeply on purpose, and so was not kept.
    let kept = to_cloud().filter(|it| it["method"] != "GET" || !it["reply"].is_null());
    let mut faults: BTreeSet<_> = kept.flat_map(|it| description.faults(it)).collect();
    faults.retain(|fault| NULLABLE.iter().all(|place| !fault.contains(place)));
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(description.seen.len() >= 27, "only {:#?}", description.seen);

    let wrong = json!({
        "method": "POST", "path": "/rest/api/3/issue/A-1/comment", "query": {"sort": "new"},
        "body": {"properties": {"harness": 1}}, "status": 200, "reply": {},
    });
    assert_eq!(description.faults(&wrong).len(), 3);
}

/// The description takes any value for a body, so this is checked apart.
#[test]
fn every_document_passes_atlassians_schema() {
    let schema = serde_json::from_slice(&std::fs::read(crate::tool("jira/full.json")).unwrap());
    let schema = jsonschema::draft4::new(&schema.unwrap()).unwrap();
    let bodies =
        to_cloud().flat_map(|it| [&it["body"]["body"], &it["body"]["fields"]["description"]]);
    let documents: Vec<_> = bodies.filter(|body| !body.is_null()).collect();
    assert!(documents.len() > 900, "only {}", documents.len());
    for document in documents {
        assert!(schema.is_valid(document), "{document}");
    }

    let rule_in_quote = json!({"type": "blockquote", "content": [{"type": "rule"}]});
    assert!(!schema.is_valid(&json!({"version": 1, "type": "doc", "content": [rule_in_quote]})));
}
