//! The first page: what is failing, and whose it is.

use askama::Template;
use axum::extract::State;
use axum::response::Response;

use super::frame::Frame;
use crate::api::App;
use crate::api::params::Params;
use crate::pattern::Pattern;
use crate::store::inputs::Status;
use crate::store::page::Paging;
use crate::store::patterns::Sort;
use crate::store::totals::Total;
use crate::words::{counted, number};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    frame: &'a Frame,
    status: Status,
    patterns: Vec<Pattern>,
    operators: Vec<Total>,
}

pub async fn page(State(app): State<App>, frame: Frame, mut params: Params) -> Response {
    let page = async {
        let (filter, paging) = (params.filter()?, Paging::first(50));
        let (status, patterns, operators) = tokio::try_join!(
            app.store.status(),
            app.store.patterns(&filter, Sort::Rank, &paging),
            app.store.operators(&filter, Sort::Rank, &paging)
        )?;
        Ok(Overview { frame: &frame, status, patterns: patterns.items, operators: operators.items })
    };
    frame.show(page.await)
}
