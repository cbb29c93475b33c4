//! Lines such as `/close`, which GitLab runs with the writer's rights and removes from the text.

use super::rest::Call;

const NAMES: [&str; 12] = [
    "approve",
    "assign",
    "clone",
    "close",
    "confidential",
    "label",
    "lock",
    "merge",
    "move",
    "rebase",
    "reopen",
    "unlabel",
];

/// Gives the text that is stored. Only what is fenced with backticks is spared.
pub(super) fn run(call: &mut Call, number: u64, text: &str) -> String {
    let (text, mut fenced, mut kept) = (text.replace('\r', ""), false, Vec::new());
    for line in text.split('\n') {
        fenced ^= line.starts_with("```");
        let name = line.strip_prefix('/').and_then(|rest| rest.split(' ').next());
        match name.map(str::to_lowercase).filter(|name| !fenced && NAMES.contains(&name.as_str())) {
            Some(name) => {
                let (login, now) = (call.login.clone(), call.now);
                if name == "close" || name == "merge" {
                    call.issue_mut(number).set_open(&login, false, now);
                }
                call.extras().quick_actions.push(line[1..].to_owned());
            }
            None => kept.push(line),
        }
    }
    kept.join("\n").trim_end().to_owned()
}
