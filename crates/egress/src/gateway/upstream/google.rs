//! Access tokens for Vertex, minted and refreshed by Google's library.

use google_cloud_auth::credentials::{
    CacheableResource, Credentials, external_account, external_account_authorized_user,
    impersonated, service_account, user_account,
};
use harness_model::Secret;
use harness_model::inference::Provider;
use harness_model::mask::Masker;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{credential_problem, one_line, root_cause};
use crate::BoxError;
use crate::gateway::lock;
use crate::gateway::refusal::Refusal;

/// By provider. Each caches its token until shortly before that expires.
#[derive(Default)]
pub(super) struct Tokens(Mutex<BTreeMap<String, Credentials>>);

impl Tokens {
    pub(super) async fn headers(
        &self,
        provider: &Provider,
        file: &Secret,
        masker: &Masker,
    ) -> Result<HeaderMap, Refusal> {
        let explain =
            |cause: String| format!("no Google token: {}", one_line(&masker.mask(&cause)));
        let credentials = self.credentials(&provider.name, file);
        let credentials =
            credentials.map_err(|e| credential_problem(provider, &explain(root_cause(&*e))))?;
        match credentials.headers(Extensions::new()).await {
            Ok(CacheableResource::New { data, .. }) => {
                let value = data.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
                if let Some(token) = value.and_then(|value| value.strip_prefix("Bearer ")) {
                    masker.add(Secret::new(token));
                }
                Ok(data)
            }
            Ok(CacheableResource::NotModified) => {
                Err(Refusal::Unreachable(explain("none came".into())))
            }
            Err(error) if error.is_transient() => {
                Err(Refusal::Unreachable(explain(root_cause(&error))))
            }
            Err(error) => Err(credential_problem(provider, &explain(root_cause(&error)))),
        }
    }

    fn credentials(&self, provider: &str, file: &Secret) -> Result<Credentials, BoxError> {
        let mut known = lock(&self.0);
        if let Some(credentials) = known.get(provider) {
            return Ok(credentials.clone());
        }
        let file: Value = serde_json::from_str(file.expose())?;
        // The library signs with the process's default provider, and panics if there is none.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        // The library's own search for credentials would end at a metadata server.
        let credentials = match file["type"].as_str().unwrap_or_default() {
            "service_account" => service_account::Builder::new(file).build(),
            "authorized_user" => user_account::Builder::new(file).build(),
            "external_account" => external_account::Builder::new(file).build(),
            "impersonated_service_account" => impersonated::Builder::new(file).build(),
            "external_account_authorized_user" => {
                external_account_authorized_user::Builder::new(file).build()
            }
            other => return Err(format!("`{other}` is no known type of credentials").into()),
        }?;
        Ok(known.entry(provider.to_owned()).or_insert(credentials).clone())
    }
}
