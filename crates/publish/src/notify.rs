//! The notice to a team's Slack channel.

use std::time::Duration;

use harness_model::Secret;
use harness_model::effect::Link;

use serde_json::json;

use crate::Publisher;

const TIMEOUT: Duration = Duration::from_secs(15);

/// The webhook's address is its credential, so no message repeats it.
pub(crate) async fn send(
    publisher: &Publisher,
    variable: &str,
    text: &str,
    links: &[Link],
) -> Result<(), String> {
    let webhook = publisher.env.get(variable).ok_or_else(|| format!("{variable} is not set"))?;
    publisher.masker.add(Secret::new(webhook));
    let address = harness_forge::address(variable, webhook).map_err(|error| error.to_string())?;
    let line = |Link { text, url }: &Link| {
        format!("\n• <{}|{}>", escape(url).replace('|', "%7C"), escape(text))
    };
    let text = escape(text) + &links.iter().map(line).collect::<String>();
    let message = json!({"text": text, "unfurl_links": false, "unfurl_media": false});
    let http = publisher.outbound.http().map_err(|error| error.to_string())?;
    match http.post(address).timeout(TIMEOUT).json(&message).send().await {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("Slack answered {}", response.status())),
        Err(error) => Err(format!("Slack could not be reached: {}", error.without_url())),
    }
}

/// Slack reads `<…>` as a link or a mention.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\n', " ")
}
