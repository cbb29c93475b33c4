//! What the sandbox refused while a command ran. A client often shows only a bare 403, or hangs.

use std::collections::BTreeSet;

use harness_model::Env;
use harness_model::policy::{LIMITS_VARIABLE, REFUSALS_VARIABLE};

use super::Output;

const SHOWN: usize = 5;
/// How programs report a call that the kernel refused. Go and Node use no capitals.
const DENIALS: [&str; 4] =
    ["Permission denied", "Operation not permitted", "Function not implemented", "Bad system call"];

/// Adds the sandbox's own account to the output of `command`.
pub(super) async fn explaining(env: &Env, command: impl Future<Output = Output>) -> Output {
    let file = env.get(REFUSALS_VARIABLE).unwrap_or_default();
    let before = std::fs::metadata(file).map_or(0, |about| about.len() as usize);
    let output = command.await;
    let all = std::fs::read_to_string(file).unwrap_or_default();
    let new = BTreeSet::from_iter(all.get(before..).unwrap_or_default().lines());
    let shown = new.iter().take(SHOWN);
    let mut notes: String = shown.map(|line| format!("\n[not let through: {line}]")).collect();
    if new.len() > SHOWN {
        notes += &format!("\n[and {} more requests]", new.len() - SHOWN);
    }
    let is_denial = |text: &str| {
        DENIALS.iter().any(|words| text.contains(words) || text.contains(&words.to_lowercase()))
    };
    let was_denied = match &output {
        Err(text) => is_denial(text),
        // A pipe or a later command hides the status. The shell still names what it could not run,
        // and a program the temporary file that it could not open.
        Ok(text) => text.lines().any(|line| {
            line.contains("sh: ") && line.ends_with(DENIALS[0])
                || line.contains(" /tmp/") && is_denial(line)
        }),
    };
    if let Some(limits) = env.get(LIMITS_VARIABLE).filter(|_| was_denied) {
        notes += &format!("\n[in this sandbox, {limits}]");
    }
    output.map(|text| text + &notes).map_err(|text| text + &notes)
}
