//! Keys for Bedrock, minted from a web identity and renewed before they expire.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use harness_model::Secret;
use harness_model::inference::{AwsKeys, AwsRole, Provider};
use jiff::{SignedDuration, Timestamp};

use super::{MAX_ERROR_BYTES, Upstream, chunks, collect, credential_problem, one_line, root_cause};
use crate::gateway::refusal::Refusal;

/// Keys with less time than this left are replaced.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Several times the longest token that the service takes.
const MAX_TOKEN_BYTES: u64 = 64 << 10;
/// The errors that the service reports as a client's, although they pass.
const PASSING: [&str; 2] = ["IDPCommunicationError", "Throttling"];

/// By provider, with the time at which they expire. Locked during an exchange, so that requests
/// which run side by side share it.
#[derive(Default)]
pub(super) struct Minted(tokio::sync::Mutex<BTreeMap<String, (AwsKeys, Timestamp)>>);

impl Upstream {
    pub(super) async fn role_keys(
        &self,
        provider: &Provider,
        role: &AwsRole,
    ) -> Result<AwsKeys, Refusal> {
        let mut minted = self.aws.0.lock().await;
        let lasting = |margin| {
            let (keys, expires) = minted.get(&provider.name)?;
            (expires.duration_since(Timestamp::now()) > margin).then(|| keys.clone())
        };
        if let Some(keys) = lasting(MARGIN) {
            return Ok(keys);
        }
        let (keys, expires) = match self.assume(provider, role).await {
            Ok(renewed) => renewed,
            Err(refusal) => return lasting(SignedDuration::ZERO).ok_or(refusal),
        };
        self.masker.add(keys.secret.clone());
        keys.session_token.iter().for_each(|token| self.masker.add(token.clone()));
        minted.insert(provider.name.clone(), (keys.clone(), expires));
        Ok(keys)
    }

    async fn assume(
        &self,
        provider: &Provider,
        role: &AwsRole,
    ) -> Result<(AwsKeys, Timestamp), Refusal> {
        let explain = |cause: &str| format!("no AWS keys: {}", one_line(&self.masker.mask(cause)));
        let lasting = |cause: &str| credential_problem(provider, &explain(cause));
        let passing = |cause: &str| Refusal::Unreachable(explain(cause));

        // The path is left out, since it may be the token itself.
        let token = File::open(&role.token_file)
            .and_then(|file| io::read_to_string(file.take(MAX_TOKEN_BYTES)))
            .map_err(|error| lasting(&format!("cannot read the token's file: {error}")))?;
        self.masker.add(Secret::new(token.trim()));
        let form = [
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", &role.arn),
            ("RoleSessionName", &role.session_name),
            ("WebIdentityToken", token.trim()),
        ];
        let client = self.outbound.http().map_err(|error| Refusal::Halt(error.to_string()))?;
        let sent = client.post(role.token_service.clone()).form(&form).timeout(TIME_LIMIT).send();
        let response = sent.await.map_err(|error| passing(&root_cause(&error.without_url())))?;
        let status = response.status();
        let body = collect(chunks(response, MAX_ERROR_BYTES)).await;
        let body = body.map_err(|error| passing(&root_cause(&error)))?;

        let reply = roxmltree::Document::parse(&body).ok();
        let field = |name: &str| {
            let node = reply.as_ref()?.descendants().find(|node| node.tag_name().name() == name)?;
            node.text().map(str::trim)
        };
        let keys = || {
            let keys = AwsKeys {
                region: role.region.clone(),
                id: field("AccessKeyId")?.to_owned(),
                secret: Secret::new(field("SecretAccessKey")?),
                session_token: Some(Secret::new(field("SessionToken")?)),
            };
            Some((keys, field("Expiration")?.parse().ok()?))
        };
        keys().ok_or_else(|| {
            let (code, message) = (field("Code").unwrap_or_default(), field("Message"));
            let cause = format!("HTTP {} {code} {}", status.as_u16(), message.unwrap_or_default());
            let passes = status.is_server_error() || status == 429 || PASSING.contains(&code);
            if passes { passing(&cause) } else { lasting(&cause) }
        })
    }
}
