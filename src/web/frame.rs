//! The request that a page answers: its parameters, and links relative to it.

use std::convert::Infallible;
use std::fmt::Display;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::layout::View;
use crate::api::App;
use crate::api::caller::Caller;
use crate::api::params::Params;
use crate::api::problem::Problem;
use crate::store::Store;
use crate::store::filter::Filter;
use crate::store::page::Paging;
use crate::store::patterns::Sort;
use crate::time::{MINUTE, Time};
use crate::words;

/// These go along from page to page.
const SCOPE: [&str; 2] = ["selector", "range"];
const PAGE_SIZE: u16 = 50;

pub struct Frame {
    pub store: Store,
    pub caller: Caller,
    pub now: Time,
    pub is_simulated: bool,
    /// The way from this page to the root. Links are relative, so they work under any path prefix.
    pub root: String,
    pub path: String,
    /// Without the fields that a form left empty.
    pub pairs: Vec<(String, String)>,
}

impl FromRequestParts<App> for Frame {
    type Rejection = Infallible;
    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Frame, Infallible> {
        Ok(Frame::new(parts, app))
    }
}

pub fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}

impl Frame {
    pub fn new(request: &Parts, app: &App) -> Frame {
        let path = request.uri.path().strip_prefix('/').unwrap_or_default().to_owned();
        let pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .filter(|(_, value)| !value.is_empty() && !value.contains('\0'))
            .collect();
        let (root, caller) = (
            format!("./{}", "../".repeat(path.matches('/').count())),
            request.extensions.get().cloned().unwrap_or_default(),
        );
        Frame {
            store: app.store.clone(),
            caller,
            now: app.store.now(),
            is_simulated: app.is_simulated,
            root,
            path,
            pairs,
        }
    }

    pub async fn show(&self, view: impl Future<Output = Result<View, Problem>>) -> Response {
        view.await.map_or_else(|problem| self.problem(&problem), |view| Html(view.html(self)).into_response())
    }

    pub fn problem(&self, problem: &Problem) -> Response {
        let view = match problem.status {
            503 => View::new("The database is not answering")
                .lead("denywatch cannot reach PostgreSQL. Kafka keeps the events meanwhile, and this page comes back by itself."),
            _ => View::new(problem.title).lead(&problem.detail),
        };
        (problem.status_code(), Html(view.html(self))).into_response()
    }

    pub fn param(&self, name: &str) -> &str {
        self.pairs.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn params(&self) -> Params {
        Params { pairs: self.pairs.clone() }
    }

    /// The API's filters, and `range` for a time that ends now.
    pub fn filter(&self) -> Result<Filter, Problem> {
        let mut filter = self.params().filter()?;
        if !self.param("range").is_empty() && filter.since.is_none() {
            filter.since = Some(
                self.now
                    - humantime::parse_duration(self.param("range"))
                        .map_err(|error| Problem::bad_request(format!("the parameter range: {error}")))?,
            );
        }
        Ok(filter)
    }

    pub fn listing(&self) -> Result<(Filter, Sort, Paging), Problem> {
        Ok((
            self.filter()?,
            self.params().take::<crate::api::params::Order>()?.sort.unwrap_or_default(),
            self.paging()?,
        ))
    }

    pub fn paging(&self) -> Result<Paging, Problem> {
        let asked: Paging = self.params().take()?;
        Ok(Paging { limit: asked.limit.or(Paging::first(PAGE_SIZE).limit), ..asked })
    }

    /// Another page, in the same scope.
    pub fn link(&self, path: &str, pairs: &[(&str, &str)]) -> String {
        let scope = SCOPE.into_iter().map(|name| (name, self.param(name))).filter(|(_, value)| !value.is_empty());
        format!("{}{path}{}", self.root, query(pairs.iter().copied().chain(scope)))
    }

    /// The page of one item of a list.
    pub fn item(&self, list: &str, name: impl Display) -> String {
        const KEPT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        // A pattern or a report may lie outside the time range, so only the selector goes along.
        let selector = Some(("selector", self.param("selector"))).filter(|(_, value)| !value.is_empty());
        format!("{}{list}/{}{}", self.root, utf8_percent_encode(&name.to_string(), KEPT), query(selector))
    }

    /// This page from its start, with one parameter changed. An empty value removes it.
    pub fn with(&self, name: &str, value: &str) -> String {
        format!(
            "{}{}{}",
            self.root,
            self.path,
            query(self.others(&[name]).chain((!value.is_empty()).then_some((name, value))))
        )
    }

    /// The parameters that a form with these fields has to carry along.
    pub fn others<'a>(&'a self, names: &[&str]) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let others = self.pairs.iter().filter(|(key, _)| key != "cursor" && !names.contains(&key.as_str()));
        Vec::from_iter(others.map(|(key, value)| (key.as_str(), value.as_str()))).into_iter()
    }

    /// This page, from the root.
    pub fn here(&self) -> String {
        format!("{}{}", self.path, query(self.others(&[])))
    }

    pub fn csv(&self, list: &str, filter: &Filter) -> String {
        format!(
            "{}api/v1/{list}?format=csv&limit=1000&{}",
            self.root,
            serde_urlencoded::to_string(filter).unwrap_or_default()
        )
    }

    pub fn ago(&self, time: Time) -> String {
        match (self.now.since(time), time.since(self.now)) {
            (past, _) if past >= MINUTE => format!("{} ago", words::duration(past)),
            (_, ahead) if ahead >= MINUTE => format!("in {}", words::duration(ahead)),
            _ => "just now".to_owned(),
        }
    }
}
