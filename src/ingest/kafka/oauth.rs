//! Tokens for SASL OAUTHBEARER. librdkafka asks for a new one before each ends.

use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::Engine;
use rdkafka::client::OAuthToken;
use serde::Deserialize;
use serde_json::Value;

use crate::time::{MINUTE, Time};

/// The `[kafka_oauth]` of the configuration. The files are read each time, so they can be rotated.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "either token_file, or token_url with client_id and client_secret_file"
)]
pub enum OAuth {
    File { token_file: PathBuf },
    ClientCredentials { token_url: url::Url, client_id: String, client_secret_file: PathBuf, scope: Option<String> },
}

impl OAuth {
    pub fn token(&self) -> Result<OAuthToken> {
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path)
                .map(|text| text.trim().to_owned())
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let token = match self {
            OAuth::File { token_file } => read(token_file)?,
            OAuth::ClientCredentials { token_url, client_id, client_secret_file, scope } => {
                let form = serde_urlencoded::to_string([
                    ("grant_type", Some("client_credentials")),
                    ("scope", scope.as_deref()),
                ])?;
                let request = crate::http::client()?
                    .post(token_url.clone())
                    .basic_auth(client_id, Some(read(client_secret_file)?));
                let request = request
                    .header("content-type", "application/x-www-form-urlencoded")
                    .body(form)
                    .timeout(super::client::REQUEST_TIMEOUT);
                let asking = async { request.send().await?.error_for_status()?.json::<Value>().await };
                let answer = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()?
                    .block_on(asking)
                    .map_err(reqwest::Error::without_url)?;
                answer["access_token"].as_str().context("the token endpoint gave no access_token")?.to_owned()
            }
        };
        let payload =
            token.split('.').nth(1).and_then(|payload| base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
        let claims: Value = payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let lifetime_ms = claims["exp"]
            .as_f64()
            .map_or((Time::now() + 5 * MINUTE).micros() / 1000, |seconds| (seconds * 1000.0) as i64);
        Ok(OAuthToken { principal_name: claims["sub"].as_str().unwrap_or("denywatch").to_owned(), lifetime_ms, token })
    }
}
