//! The page of one pattern.

use askama::Template;
use axum::extract::State;
use axum::response::Response;

use super::frame::Frame;
use crate::api::App;
use crate::api::params::{Params, Segment};
use crate::store::pattern_detail::PatternDetail;
use crate::words::{counted, number};

#[derive(Template)]
#[template(path = "pattern.html")]
struct PatternPage<'a> {
    frame: &'a Frame,
    detail: PatternDetail,
    fix: String,
}

pub async fn page(State(app): State<App>, frame: Frame, id: Segment, mut params: Params) -> Response {
    let page = async {
        let filter = params.filter()?.of_pattern(id.id("pattern")?);
        let fix = crate::fix::format::Format::Rbac
            .write(&app.store.cases(&filter, false).await?.unwrap_or_default(), crate::fix::Choices::default());
        Ok(PatternPage {
            frame: &frame,
            fix,
            detail: app.store.pattern(&filter).await?.ok_or_else(|| id.unknown("pattern"))?,
        })
    };
    frame.show(page.await)
}

/// Where an alert's link leads: its first pattern.
pub async fn of_alert(State(app): State<App>, frame: Frame, id: Segment) -> Response {
    let found = async { app.store.alert(id.id("alert")?).await?.ok_or_else(|| id.unknown("alert")) };
    match found.await {
        Ok(alert) => axum::response::IntoResponse::into_response(axum::response::Redirect::to(
            &alert.patterns.first().map_or(frame.root.clone(), |id| format!("{}patterns/{id}", frame.root)),
        )),
        Err(problem) => frame.problem(&problem),
    }
}
