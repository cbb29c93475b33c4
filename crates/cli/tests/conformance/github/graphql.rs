//! Our GraphQL documents and their variables, under the reference validator and GitHub's schema.

use std::collections::BTreeSet;

use harness_testkit::Output;
use serde_json::{Value, json};

const VALIDATE: &str = r#"
import { readFileSync } from "node:fs";
import { buildSchema, getOperationAST, getVariableValues, parse, validate } from "graphql";
const text = (path) => readFileSync(path, "utf8");
const schema = buildSchema(text("node_modules/@octokit/graphql-schema/schema.graphql"), { assumeValid: true });
const faults = ({ query, variables }) => {
  const document = parse(query);
  const given = getVariableValues(schema, getOperationAST(document).variableDefinitions, variables);
  return [...validate(schema, document), ...(given.errors ?? [])].map((error) => error.message);
};
console.log(JSON.stringify(JSON.parse(text(process.argv[1])).flatMap(faults)));
"#;

fn faults(requests: &[&Value]) -> Value {
    let file = crate::world();
    let path = file.write("requests.json", json!(requests).to_string());
    Output::of(super::node(VALIDATE).arg(path)).ok().json()
}

#[test]
fn every_document_is_valid_for_githubs_schema() {
    let sent = super::TRAFFIC.iter().filter(|it| it["path"] == "/api/graphql");
    let requests: Vec<_> = sent.map(|exchange| &exchange["body"]).collect();
    assert_eq!(faults(&requests), json!([]));
    let documents: BTreeSet<_> = requests.iter().map(|it| it["query"].as_str()).collect();
    assert!(documents.len() >= 17, "only {} documents were sent", documents.len());

    let wrong = json!({"query": "query($n: Int!) { viewer { logon } }", "variables": {"n": "one"}});
    assert_eq!(faults(&[&wrong]).as_array().unwrap().len(), 3);
}
