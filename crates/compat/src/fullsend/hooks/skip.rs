//! How a pre-script asks to skip the run, and hands values to later CI steps.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use harness_model::{Error, text};

use harness_engine::Host;
use harness_engine::host_command::Ended;
use harness_record::run_dir;

pub(super) const STATUS: i32 = 78;
const MAX_BYTES: u64 = 1 << 20;
const REASON_BYTES: usize = 1024;

pub(super) struct Said(BTreeMap<String, String>);

impl Said {
    pub(super) fn read(file: &Path, ended: &Ended) -> Result<Self, String> {
        let bytes = run_dir::read_regular(file, MAX_BYTES).map_err(|error| error.to_string());
        let parsed = bytes.and_then(|bytes| parse(&String::from_utf8_lossy(&bytes)));
        if ended.code != Some(STATUS) {
            return parsed.map(Self);
        }
        let mut keys = parsed.unwrap_or_default();
        keys.insert("skipped".into(), "true".into());
        let last = ended.stdout.lines().map(str::trim).rfind(|line| !line.is_empty());
        if let Some(line) = last.filter(|_| keys.get("reason").is_none_or(String::is_empty)) {
            let line = line.replace(char::is_control, "");
            keys.insert("reason".into(), text::truncate(&line, REASON_BYTES).to_owned());
        }
        Ok(Self(keys))
    }

    /// `None` if the run goes on.
    pub(super) fn reason(&self) -> Option<String> {
        let given = self.0.get("reason").filter(|reason| !reason.is_empty()).cloned();
        (self.0.get("skipped")? == "true")
            .then(|| given.unwrap_or_else(|| "the pre-script asked to skip it".to_owned()))
    }

    pub(super) fn relay(&self, host: &Host) -> Result<(), Error> {
        let Some(path) = host.env.get("GITHUB_OUTPUT").filter(|_| host.env.in_ci()) else {
            return Ok(());
        };
        let lines: String = self.0.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        let file = std::fs::File::options().append(true).create(true).open(path);
        file.and_then(|mut file| file.write_all(host.masker.mask(&lines).as_bytes()))
            .map_err(|error| Error::io("write", Path::new(path), &error))
    }
}

fn parse(text: &str) -> Result<BTreeMap<String, String>, String> {
    let mut keys = BTreeMap::from([("skipped".to_owned(), "false".to_owned())]);
    for (index, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (key, value) = line.split_once('=').unwrap_or_default();
        let (key, value) = (key.trim(), value.trim());
        let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let is_miscased = |reserved: &&str| key != *reserved && key.eq_ignore_ascii_case(reserved);
        let fault = if !is_name || value.contains(char::is_control) {
            "write key=value"
        } else if ["skipped", "reason"].iter().any(is_miscased) {
            "write this key in lower case"
        } else if key == "skipped" && !matches!(value, "true" | "false") {
            "`skipped` is true or false"
        } else {
            keys.insert(key.to_owned(), value.to_owned());
            continue;
        };
        return Err(format!("line {}: {fault}", index + 1));
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_a_script_said_is_relayed_as_one_line_a_key() {
        let samples =
            ["skipped=true\r\nreason = it is done\n", "\u{feff}# x\nmy-key=a=b\n\n_2=<<EOF\n"];
        harness_testkit::fuzz(2000, &samples, |text| {
            let Ok(keys) = super::parse(text) else { return };
            assert!(["true", "false"].contains(&&*keys["skipped"]));
            let lines: Vec<_> = keys.iter().map(|(key, value)| format!("{key}={value}")).collect();
            assert!(!lines.concat().contains(char::is_control));
            assert!(keys.keys().all(|key| !key.contains(['<', ' '])));
            assert_eq!(super::parse(&lines.join("\n")), Ok(keys));
        });
    }
}
