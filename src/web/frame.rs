//! What every page has around it.

use std::convert::Infallible;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};

use crate::api::App;
use crate::api::problem::Problem;
use crate::time::{MINUTE, Time};
use crate::words;

pub struct Frame {
    /// The way from this page to the root. Links are relative, so they work under any path prefix.
    pub root: String,
    pub now: Time,
    pub is_simulated: bool,
}

impl FromRequestParts<App> for Frame {
    type Rejection = Infallible;
    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Frame, Infallible> {
        let depth = parts.uri.path().matches('/').count().saturating_sub(1);
        Ok(Frame {
            root: if depth == 0 { "./".to_owned() } else { "../".repeat(depth) },
            now: app.store.now(),
            is_simulated: app.is_simulated,
        })
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    frame: &'a Frame,
    problem: &'a Problem,
}

impl Frame {
    pub fn show(&self, page: Result<impl Template, Problem>) -> Response {
        match page.and_then(|page| page.render().map_err(|_| Problem::internal())) {
            Ok(html) => Html(html).into_response(),
            Err(problem) => self.problem(&problem),
        }
    }

    pub fn problem(&self, problem: &Problem) -> Response {
        (problem.status_code(), Html(ProblemPage { frame: self, problem }.render().unwrap_or_default())).into_response()
    }

    pub fn ago(&self, time: &Time) -> String {
        let age = self.now.since(*time);
        if age < MINUTE { "just now".to_owned() } else { format!("{} ago", words::duration(age)) }
    }
}
