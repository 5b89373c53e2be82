//! The dashboard. Pages are rendered on the server, from the queries that the API uses.

mod frame;
mod overview;
mod pattern;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::routing::get;
use tower_http::set_header::SetResponseHeaderLayer;

use crate::api::App;
use crate::api::problem::Problem;
use frame::Frame;

/// Audit fields are chosen by whoever calls a cluster, so nothing inline may run or load.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router() -> Router<App> {
    Router::new()
        .route("/", get(overview::page))
        .route("/patterns/{id}", get(pattern::page))
        .route("/alerts/{id}", get(pattern::of_alert))
        .route(
            "/assets/style.css",
            get(async || ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("../../assets/style.css"))),
        )
        .route(
            "/assets/icon.svg",
            get(async || ([(header::CONTENT_TYPE, "image/svg+xml")], include_str!("../../assets/icon.svg"))),
        )
        .fallback(async |frame: Frame| frame.problem(&Problem::not_found("There is no such page.")))
        .layer(SetResponseHeaderLayer::overriding(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
}
