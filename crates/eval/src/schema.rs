//! JSON Schemas of a suite's files, for editors.
#![allow(dead_code, reason = "this type only describes the forms that the readers unfold")]

use harness_config::inference::TurnFile;
use harness_config::schema_for;
use schemars::JsonSchema;

use crate::case::Input;
use crate::expect::Expect;
use crate::suite_file::SuiteFile;

#[derive(JsonSchema)]
struct CaseFile {
    #[schemars(flatten)]
    input: Input,
    expect: Option<Expect>,
    script: Option<Vec<TurnFile>>,
}

/// Each with its name.
pub fn schemas() -> [(&'static str, serde_json::Value); 3] {
    [
        ("suite", schema_for::<SuiteFile>("suite")),
        ("case", schema_for::<CaseFile>("case")),
        ("annotations", schema_for::<Expect>("case's annotations")),
    ]
}
