//! The blocks that need a browser, as shell lines for the sandbox.

use harness_config::yaml::{Node, OneOrMany};
use harness_config::{Diagnostic, Diagnostics};
use harness_model::network::is_loopback_name;
use harness_model::text::shell_word;
use serde::Deserialize;

use crate::tree::{Text, differs, unsupported};

const FUNCTIONS: &str = include_str!("browser.sh");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Playwright {
    start_server: Option<Text>,
    test_files: OneOrMany<String>,
    screenshots: bool,
    screenshot_dir: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Screenshot {
    start_server: Option<Text>,
    urls: Vec<Text>,
    viewport: Viewport,
    output_dir: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Viewport {
    width: Option<u16>,
    height: Option<u16>,
}

pub(super) fn playwright(params: &Node, found: &mut Diagnostics) -> Result<String, Diagnostics> {
    let Playwright { start_server, test_files, screenshots, screenshot_dir } = params.to()?;
    found.push(differs(
        &params.place,
        "Playwright runs in a sandbox, where it cannot download a browser",
        "install it by `setup` in .harness/config.yaml, and set its `executablePath` to $CHROMIUM",
    ));
    let files: Vec<String> = test_files.0.iter().map(|file| shell_word(file)).collect();
    let run = "node_modules/.bin/playwright test --reporter=line --output=\"$TMPDIR/results\"";
    let mut lines = format!("{run} {}\n", files.join(" "));
    if screenshots {
        let dir = shell_word(screenshot_dir.as_deref().unwrap_or(".fluxy/screenshots"));
        lines += &format!("mkdir -p {dir} \"$TMPDIR/results\"\nkeep {dir} \"$TMPDIR/results\"\n");
    }
    Ok(script(start_server, &lines)?)
}

/// Each step has a sandbox of its own, so this one starts the workflow's `server` again.
pub(super) fn screenshot(
    params: &Node,
    server: Option<Text>,
    found: &mut Diagnostics,
) -> Result<String, Diagnostics> {
    let Screenshot { start_server, urls, viewport, output_dir } = params.to()?;
    found.extend(output_dir.map(|dir| {
        differs(&dir.place, "pictures go to the run directory", "look in the step's pictures/")
    }));
    let size = format!("{},{}", viewport.width.unwrap_or(1280), viewport.height.unwrap_or(720));
    let mut lines = String::new();
    for (index, url) in urls.iter().enumerate() {
        let parsed = url::Url::parse(url).ok().filter(|url| url.scheme() == "http");
        let Some(parsed) = parsed.filter(|url| url.host_str().is_some_and(is_loopback_name)) else {
            let remedy = "write http://localhost:PORT/PATH, and give `start_server` a command";
            return Err(unsupported(&url.place, "a page outside the sandbox", remedy).into());
        };
        let (name, url) = (format!("{:02}", index + 1), shell_word(parsed.as_str()));
        lines += &format!("shoot {name} {size} {url}\nkeep \"$TMPDIR/{name}.png\"\n");
    }
    Ok(script(start_server.or(server), &lines)?)
}

fn script(server: Option<Text>, lines: &str) -> Result<String, Diagnostic> {
    let serve = match &server {
        Some(line) if line.value == "true" => {
            return Err(unsupported(&line.place, "`start_server: true`", "write the command"));
        }
        Some(line) if line.value != "false" => format!("serve {}\n", shell_word(line)),
        _ => String::new(),
    };
    Ok(format!("{FUNCTIONS}{serve}{lines}tidy"))
}
