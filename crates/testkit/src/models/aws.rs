//! Signature Version 4 and the event stream's framing, from their specifications.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{KEY, Rejection, require};
use crate::server::Request;

pub(super) const KEY_ID: &str = "FAKEACCESSKEYID";
pub(super) const SESSION_TOKEN: &str = "fake-session-token-51c0e7";
pub(super) const REGION: &str = "eu-west-1";

const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn verify(request: &Request) -> Result<(), Rejection> {
    let header = |name: &str| request.header(name).unwrap_or_default();
    let part = |name: &str| {
        let mut parts = header("authorization").split([' ', ',']);
        parts.find_map(|part| part.strip_prefix(name)).unwrap_or_default()
    };
    let (time, signed) = (header("x-amz-date"), part("SignedHeaders="));
    let scope = format!("{}/{REGION}/bedrock/aws4_request", time.get(..8).unwrap_or_default());
    let known = part("Credential=") == format!("{KEY_ID}/{scope}")
        && header("x-amz-security-token") == SESSION_TOKEN
        && signed.contains("host");
    require(known, 403, "The security token included in the request is invalid.")?;

    let headers: String =
        signed.split(';').map(|name| format!("{name}:{}\n", header(name))).collect();
    let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    // Every service but S3 encodes the path a second time.
    let path = utf8_percent_encode(&request.path, ESCAPED_IN_PATH);
    let canonical = format!("POST\n{path}\n\n{headers}\n{signed}\n{}", digest(&request.body));
    let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(canonical.as_bytes()));
    let signature =
        scope.split('/').chain([&*to_sign]).fold(format!("AWS4{KEY}").into_bytes(), |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
    require(part("Signature=") == hex::encode(signature), 403, "The signature does not match.")
}

pub(super) fn frame(event: &Value) -> Vec<u8> {
    let (kind, name, payload) = if event["type"] == "error" {
        (
            "exception",
            "serviceUnavailableException",
            json!({ "message": event["error"]["message"] }),
        )
    } else {
        (
            "event",
            "chunk",
            json!({ "bytes": BASE64_STANDARD.encode(event.to_string()), "p": "abc" }),
        )
    };
    let mut headers = Vec::new();
    for (name, value) in [(":message-type", kind), (&format!(":{kind}-type"), name)] {
        const STRING: u8 = 7;
        headers.push(name.len() as u8);
        headers.extend(name.bytes().chain([STRING]));
        headers.extend((value.len() as u16).to_be_bytes().into_iter().chain(value.bytes()));
    }
    let payload = payload.to_string();
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32(&frame));
    frame.extend(headers.into_iter().chain(payload.bytes()));
    frame.extend(crc32(&frame));
    frame
}

fn crc32(bytes: &[u8]) -> [u8; 4] {
    let shift = |crc: u32, _| (crc >> 1) ^ if crc & 1 == 1 { 0xEDB8_8320 } else { 0 };
    (!bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))).to_be_bytes()
}
