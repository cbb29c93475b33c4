//! Notes in Google Drive, read with a service account's key and a read-only scope.

use std::time::Duration;

use super::{LARGEST_NOTE, MOST_NOTES};
use crate::Error;
use futures_util::future::join_all;
use harness_model::Secret;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Document;
use crate::Machine;

const API_VARIABLE: &str = "SCRIBE_DRIVE_URL";
const API: &str = "https://www.googleapis.com";
const SCOPE: &str = "https://www.googleapis.com/auth/drive.readonly";
const KEY_VARIABLES: [&str; 2] = ["SCRIBE_DRIVE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS"];
const LARGEST_KEY: u64 = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

#[derive(Deserialize)]
struct Key {
    client_email: String,
    private_key: String,
    token_uri: String,
}

#[derive(Deserialize)]
struct Token {
    access_token: String,
}

#[derive(Deserialize)]
struct Listing {
    files: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    created_time: Option<String>,
    web_view_link: Option<String>,
}

pub(super) async fn read(
    machine: Machine<'_>,
    names: &[String],
    created_after: Timestamp,
) -> Result<Vec<Document>, Error> {
    let api = harness_forge::address(API_VARIABLE, machine.env.get(API_VARIABLE).unwrap_or(API))?;
    let endpoint = |path: &[&str]| {
        let mut url = api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["drive", "v3", "files"]).extend(path);
        }
        url
    };
    let http = machine.outbound.http().map_err(|error| Error::Usage(error.to_string()))?;
    let token = sign_in(machine, &http).await?;
    let get = |path: &[&str]| http.get(endpoint(path)).bearer_auth(token.expose());

    let quoted = |name: &String| {
        format!("name contains '{}' and ", name.replace('\\', r"\\").replace('\'', r"\'"))
    };
    let filter = format!(
        "{}mimeType = 'application/vnd.google-apps.document' and trashed = false and createdTime > '{}'",
        names.iter().map(quoted).collect::<String>(),
        created_after.strftime("%FT%TZ"),
    );
    let search = get(&[]).query(&[
        ("q", filter.as_str()),
        ("orderBy", "createdTime desc"),
        ("pageSize", &MOST_NOTES.to_string()),
        ("fields", "files(id,createdTime,webViewLink)"),
        ("supportsAllDrives", "true"),
        ("includeItemsFromAllDrives", "true"),
    ]);
    let listing: Listing = json_from(search, "the search of Google Drive").await?;
    let export = async |file: Listed| {
        let content = send(get(&[&file.id, "export"]).query(&[("mimeType", "text/plain")])).await;
        Document { date: file.created_time, url: file.web_view_link, content }
    };
    Ok(join_all(listing.files.into_iter().take(MOST_NOTES).map(export)).await)
}

async fn sign_in(machine: Machine<'_>, http: &reqwest::Client) -> Result<Secret, Error> {
    let (variable, value) = (KEY_VARIABLES
        .iter()
        .find_map(|name| Some((*name, machine.env.get(name)?))))
    .ok_or_else(|| Error::Usage(format!("set {} to a service account's key", KEY_VARIABLES[0])))?;
    // The value may be the key itself, so no message repeats it.
    let unusable = |why: &str| {
        Error::Usage(format!("{variable} {why}; give a service account's JSON key, or its path"))
    };
    let key: Key = match value.starts_with('{') {
        true => serde_json::from_str(value),
        false => {
            let file = std::fs::File::open(machine.current_dir.join(value));
            let text = file
                .and_then(|file| std::io::read_to_string(std::io::Read::take(file, LARGEST_KEY)));
            serde_json::from_str(
                text.map_err(|error| unusable(&format!("cannot be read ({error})")))?
                    .trim_start_matches('\u{FEFF}'),
            )
        }
    }
    .map_err(|_| unusable("is not such a key"))?;
    machine.masker.add(Secret::new(&key.private_key));
    let assertion = assertion(&key).ok_or_else(|| unusable("holds no RSA private key"))?;
    let form =
        [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
    let request =
        http.post(harness_forge::address("the key's token_uri", &key.token_uri)?).form(&form);
    let token =
        Secret::new(json_from::<Token>(request, "signing in to Google").await?.access_token);
    machine.masker.add(token.clone());
    Ok(token)
}

/// The signed claim that Google exchanges for a token.
fn assertion(key: &Key) -> Option<String> {
    let signer = EncodingKey::from_rsa_pem(key.private_key.as_bytes()).ok()?;
    let now = Timestamp::now().as_second();
    let claims = json!({"iss": key.client_email, "scope": SCOPE, "aud": key.token_uri, "iat": now, "exp": now + 600});
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &signer).ok()
}

async fn json_from<T: DeserializeOwned>(request: RequestBuilder, what: &str) -> Result<T, Error> {
    let parse = |body: Vec<u8>| {
        serde_json::from_slice(&body).map_err(|_| "the answer is malformed".to_owned())
    };
    send(request)
        .await
        .and_then(parse)
        .map_err(|why| Error::Failed(format!("{what} failed: {why}")))
}

/// The answer's body, cut just past the limit. A server's error gets two more tries.
async fn send(request: RequestBuilder) -> Result<Vec<u8>, String> {
    let (request, mut pauses) = (request.timeout(TIMEOUT), PAUSES.into_iter());
    let describe = |error: reqwest::Error| error.without_url().to_string();
    loop {
        let attempt = request.try_clone().ok_or("the request cannot be repeated")?;
        let mut response = attempt.send().await.map_err(describe)?;
        match (response.status(), pauses.next()) {
            (status, Some(pause)) if status.is_server_error() => tokio::time::sleep(pause).await,
            (status, _) if !status.is_success() => return Err(format!("Google answered {status}")),
            _ => {
                let mut body = Vec::new();
                while body.len() <= LARGEST_NOTE
                    && let Some(chunk) = response.chunk().await.map_err(describe)?
                {
                    body.extend(chunk);
                }
                return Ok(body);
            }
        }
    }
}
