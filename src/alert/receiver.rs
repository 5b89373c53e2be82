//! Where alerts go. A receiver's URL is often its password, so only its number is ever logged.

use std::time::Duration;

use anyhow::Context;
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};

use crate::id::Id;

pub const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Receiver {
    pub id: Id,
    /// As in `webhook 2`.
    name: String,
    pub(super) url: SecretString,
}

impl Receiver {
    pub fn list(kind: &str, urls: &[SecretString]) -> anyhow::Result<Vec<Receiver>> {
        let receiver = |(number, url): (usize, &SecretString)| {
            let is_web = url::Url::parse(url.expose_secret()).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            let id = Id::of("receiver/1", [Some(kind), Some(url.expose_secret())]);
            is_web
                .then(|| Receiver { id, name: format!("{kind} {number}"), url: url.clone() })
                .with_context(|| format!("the URL of {kind} {number} is not an http or https URL"))
        };
        (1..).zip(urls).map(receiver).collect()
    }

    /// The answer's status, if there was one. All but success is logged.
    pub(super) async fn send(&self, request: RequestBuilder) -> Option<StatusCode> {
        let status = request.timeout(TIMEOUT).send().await.map(|response| response.status());
        match &status {
            Ok(status) if status.is_success() => {}
            Ok(status) => tracing::warn!("{} answered {status}", self.name),
            Err(error) if error.is_timeout() => tracing::warn!("{} did not answer in time", self.name),
            Err(_) => tracing::warn!("cannot connect to {}", self.name),
        }
        crate::metrics::PROCESS.delivery_failures.inc_by((!status.as_ref().is_ok_and(StatusCode::is_success)).into());
        status.ok()
    }
}
