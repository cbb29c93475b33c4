//! JSON Schemas of our files, for editors, from the types that read those files.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum SchemaOf {
    Config,
    Flows,
    Harness,
    Policy,
}

impl SchemaOf {
    pub const ALL: [Self; 4] = [Self::Config, Self::Flows, Self::Harness, Self::Policy];

    pub fn name(self) -> &'static str {
        ["config", "flows", "harness", "policy"][self as usize]
    }

    pub fn schema(self) -> Value {
        let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(as_we_read));
        let generator = settings.into_generator();
        let mut schema = match self {
            Self::Config => generator.into_root_schema_for::<crate::repository::Repository>(),
            Self::Flows => generator.into_root_schema_for::<crate::flows::FlowsFile>(),
            Self::Harness => generator.into_root_schema_for::<crate::agent::HarnessFile>(),
            Self::Policy => generator.into_root_schema_for::<crate::policy::PolicyKeys>(),
        };
        schema.insert("title".into(), format!("harness: a {} file", self.name()).into());
        schema.to_value()
    }
}

/// Our reader refuses unknown keys, takes any scalar as text, and knows `steps` for `run`.
fn as_we_read(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("format");
    if let Some(Value::Object(keys)) = schema.get_mut("properties") {
        if let Some(run) = keys.get("run").cloned() {
            keys.insert("steps".into(), run);
        }
        schema.insert("additionalProperties".into(), false.into());
    }
    let is_word = schema.get("enum").or(schema.get("const")).is_some();
    if let Some(kind) = schema.get_mut("type").filter(|_| !is_word) {
        if *kind == "string" {
            *kind = json!(["string", "number", "boolean"]);
        } else if *kind == json!(["string", "null"]) {
            *kind = json!(["string", "number", "boolean", "null"]);
        }
    }
}
