//! Files of `NAME=value` lines, with no escapes and no expansion.

use std::path::Path;

use harness_model::Env;

use crate::agent::is_variable;
use crate::{Diagnostic, Diagnostics, File};

/// Sets the file's variables. A fault quotes none of it, since it holds secrets.
pub fn read_env_file(path: &Path, env: &mut Env) -> Result<(), Diagnostics> {
    let (file, mut problems) = (File::read(path), Diagnostics::default());
    for (line, number) in file.text()?.lines().map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match assignment(line) {
            Some((name, value)) => env.set(name, value),
            None => {
                let message = format!("{}:{number}: this line sets no variable", file.label());
                let help = "write NAME=value or NAME=\"value\", on one line";
                problems.push(Diagnostic::error("syntax", message).help(help));
            }
        }
    }
    problems.or(())
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, written) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let value = match written.trim_start().split_at_checked(1) {
        Some((quote @ ("'" | "\""), rest)) => {
            let (value, after) = rest.split_once(quote)?;
            (after.is_empty() || after.trim_start().starts_with('#')).then_some(value)?
        }
        _ => written.split(" #").next()?.split("\t#").next()?.trim(),
    };
    is_variable(name.trim()).then_some((name.trim(), value))
}
