//! Reading an agent's typed settings. The environment wins over the harness file.

use harness_model::Env;
use harness_model::settings::{Setting, Settings};
use serde_json::Value;

pub struct Knobs<'a> {
    settings: &'a Settings,
    env: &'a Env,
    known: Vec<&'static str>,
    problems: Vec<String>,
}

impl<'a> Knobs<'a> {
    pub fn new(settings: &'a Settings, env: &'a Env) -> Self {
        Self { settings, env, known: Vec::new(), problems: Vec::new() }
    }

    /// A knob's value, or `None` if it is unset or `parse` refuses it. `parse` is given trimmed
    /// text, a list as its entries joined by commas, and fails by saying what it expected.
    pub fn parse<T>(
        &mut self,
        key: &'static str,
        variable: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.known.push(key);
        let from_env = self.env.exact(variable).map(|text| (text.to_owned(), variable.to_owned()));
        let from_file = (self.settings.get(key))
            .map(|Setting { value, origin }| (as_text(value), format!("{origin}: {key}")));
        for (text, origin) in from_env.into_iter().chain(from_file) {
            match (text.trim(), parse(text.trim())) {
                (_, Ok(value)) => return Some(value),
                // CI turns a variable that nobody defined into an empty one.
                ("", Err(_)) => {}
                (text, Err(expected)) => {
                    self.problems.push(format!("{origin} is {text:?}; expected {expected}"));
                }
            }
        }
        None
    }

    /// `None` if unset or blank.
    pub fn text(&mut self, key: &'static str, variable: &str) -> Option<String> {
        self.parse(key, variable, |text| match text {
            "" => Err("some text".to_owned()),
            text => Ok(text.to_owned()),
        })
    }

    /// Entries are trimmed, and blank ones dropped.
    pub fn list(&mut self, key: &'static str, variable: &str) -> Option<Vec<String>> {
        self.parse(key, variable, |text| Ok(split_list(text)))
    }

    pub fn count(&mut self, key: &'static str, variable: &str) -> Option<u64> {
        self.parse(key, variable, |text| text.parse().map_err(|_| "a whole number".to_owned()))
    }

    /// One of some words, in any letter case.
    pub fn choice<T: Copy>(
        &mut self,
        key: &'static str,
        variable: &str,
        words: &[(&str, T)],
    ) -> Option<T> {
        self.parse(key, variable, |text| {
            let chosen = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
            let names = || words.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ");
            chosen.map(|(_, value)| *value).ok_or_else(names)
        })
    }

    /// For a secret, which no file may set.
    pub fn is_in_env(&self, variable: &str) -> bool {
        self.env.get(variable).is_some()
    }

    /// Records a fault that involves more than one knob.
    pub fn refuse(&mut self, problem: impl Into<String>) {
        self.problems.push(problem.into());
    }

    /// Every fault at once, unknown keys included.
    pub fn finish(mut self) -> Result<(), Vec<String>> {
        for (key, Setting { origin, .. }) in self.settings {
            if !self.known.contains(&key.as_str()) {
                let known = self.known.join(", ");
                self.problems
                    .push(format!("{origin}: unknown setting {key:?}; this agent has: {known}"));
            }
        }
        if self.problems.is_empty() { Ok(()) } else { Err(self.problems) }
    }
}

pub fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(entries) => entries.iter().map(as_text).collect::<Vec<_>>().join(","),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
