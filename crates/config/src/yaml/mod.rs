//! YAML to typed values, with every problem located and reported in one pass.
//!
//! Text becomes a tree whose nodes know their place, trees from several files can be merged, and
//! a tree becomes any `Deserialize` type. A struct refuses keys that it does not declare.

mod de;
mod node;
mod shapes;

use serde::de::DeserializeOwned;

pub use shapes::{Entries, OneOrMany};

pub use crate::file::{Located, Node, Value};
use crate::{Diagnostic, Diagnostics, File};

pub fn parse<T: DeserializeOwned>(file: &File) -> Result<T, Diagnostics> {
    Node::parse(file)?.to()
}

/// Refuses a file written for a later format.
pub fn check_version(version: Option<&Located<String>>) -> Result<(), Diagnostic> {
    match version {
        Some(version) if version.value != "1" => Err(version
            .error("version", format!("version {} is not known to this program", version.value))
            .help("write `version: 1`, or upgrade harness")),
        _ => Ok(()),
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}

impl schemars::JsonSchema for Value {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "any".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        true.into()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Trust;

    #[derive(Debug, Default, serde::Deserialize)]
    #[serde(default)]
    struct Sample {
        name: Option<Located<String>>,
        count: u32,
        env: BTreeMap<String, String>,
        effort: Option<harness_model::agent::Effort>,
    }

    fn read(text: &str) -> Result<Sample, Diagnostics> {
        parse(&File::from_text("a.yaml", text, Trust::Trusted))
    }

    #[test]
    fn scalars_keep_their_text_and_place() {
        let sample = read("\u{feff}# é\r\nname: x\r\nenv: {A: 1.10, on: no, 7: True}\r\n").unwrap();
        assert_eq!(sample.name.unwrap().place.to_string(), "a.yaml:2:7");
        assert_eq!(format!("{:?}", sample.env), r#"{"7": "True", "A": "1.10", "on": "no"}"#);
        assert_eq!(read("# nothing\n").unwrap().count, 0);
    }

    #[test]
    fn every_fault_is_reported_in_one_pass() {
        let problems = read("nmae: x\ncount: many\neffort: hihg\n").unwrap_err();
        insta::assert_snapshot!(problems, @r#"
        error[unknown-key]: unknown key `nmae`
          --> a.yaml:1:1
           1 | nmae: x
             | ^
          help: did you mean `name`?

        error[invalid-value]: expected a whole number, not negative, found string "many"
          --> a.yaml:2:8
           2 | count: many
             |        ^
          help: write a whole number, not negative here

        error[invalid-value]: `hihg` is not known here
          --> a.yaml:3:9
           3 | effort: hihg
             |         ^
          help: did you mean `high`?
        "#);
    }

    #[test]
    fn hostile_shapes_are_refused() {
        let mut bomb = String::from("a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
        for level in 1..12 {
            bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
        }
        let deep = format!("env: {}{}", "[".repeat(100), "]".repeat(100));
        let large = "#".repeat(2 << 20);
        let twice = "count: 1\ncount: 2\n".to_owned();
        for (text, code) in
            [(bomb, "too-large"), (deep, "too-large"), (large, "unreadable"), (twice, "syntax")]
        {
            assert_eq!(read(&text).unwrap_err().iter().next().unwrap().code(), code);
        }
    }
}
