//! JSON Schemas of our files, for editors, from the types that read those files.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum SchemaOf {
    Config,
    Flows,
    Harness,
    Policy,
    Profile,
    Provider,
    Script,
}

impl SchemaOf {
    pub const ALL: [Self; 7] = {
        use SchemaOf::*;
        [Config, Flows, Harness, Policy, Profile, Provider, Script]
    };

    pub fn name(self) -> &'static str {
        ["config", "flows", "harness", "policy", "profile", "provider", "script"][self as usize]
    }

    pub fn schema(self) -> Value {
        let of = match self {
            Self::Config => schema_for::<crate::repository::Repository>,
            Self::Flows => schema_for::<crate::flows::FlowsFile>,
            Self::Harness => schema_for::<crate::agent::HarnessFile>,
            Self::Policy => schema_for::<crate::policy::PolicyKeys>,
            Self::Profile => schema_for::<crate::policy::ProfileKeys>,
            Self::Provider => schema_for::<crate::policy::Provider>,
            Self::Script => schema_for::<crate::inference::ScriptFile>,
        };
        of(self.name())
    }
}

/// Of the kind of file that is read into a `T`.
pub fn schema_for<T: JsonSchema>(kind: &str) -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(as_we_read));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.insert("title".into(), format!("harness: a {kind} file").into());
    schema.to_value()
}

/// Our reader refuses unknown keys, takes any scalar as text, and knows `steps` for a flow's `run`.
fn as_we_read(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("format");
    if let Some(Value::Object(keys)) = schema.get_mut("properties") {
        if let Some(run) = keys.get("run").filter(|run| run["type"] != "string").cloned() {
            keys.insert("steps".into(), run);
        }
        schema.ensure_object().entry("additionalProperties").or_insert(false.into());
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
