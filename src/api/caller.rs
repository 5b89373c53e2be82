//! Who is making a request.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub name: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Caller, Infallible> {
        Ok(parts.extensions.get().cloned().unwrap_or_default())
    }
}

impl Caller {
    /// Only someone who is not signed in may say who they are.
    pub fn author(&self, claimed: Option<String>) -> String {
        self.name.clone().or(claimed).unwrap_or_else(|| "anonymous".to_owned())
    }
}
