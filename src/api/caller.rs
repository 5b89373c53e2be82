//! Who is making a request.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::access::Scope;
use super::problem::Problem;

/// The default is anyone, on a server that has no authentication.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub name: Option<String>,
    /// `None` is all of them.
    pub scopes: Option<Vec<Scope>>,
    /// The only cluster that it may write to.
    pub cluster: Option<String>,
    pub has_session: bool,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Caller, Infallible> {
        Ok(parts.extensions.get().cloned().unwrap_or_default())
    }
}

impl Caller {
    /// Triage holds for the whole fleet, so a caller that is held to one cluster cannot do it.
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.as_ref().is_none_or(|scopes| scopes.contains(&scope))
            && !(scope == Scope::Triage && self.cluster.is_some())
    }

    pub fn may_write(&self, cluster: &str) -> Result<(), Problem> {
        match &self.cluster {
            Some(only) if only != cluster => {
                Err(Problem::new(StatusCode::FORBIDDEN, format!("this token may write only to the cluster {only}")))
            }
            _ => Ok(()),
        }
    }

    /// Only someone who is not signed in may say who they are.
    pub fn author(&self, claimed: Option<String>) -> String {
        self.name.clone().or(claimed).unwrap_or_else(|| "anonymous".to_owned())
    }
}
