//! The host's variables in the text of a setting.

use harness_model::Env;

/// Replaces each `${NAME}`. The error is the name of one that is not set.
pub(crate) fn substitute(env: &Env, mut text: &str) -> Result<String, String> {
    let mut done = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        done.extend([before, env.get(name).ok_or(name)?]);
        text = after;
    }
    Ok(done + text)
}
