//! The dashboard. Pages are rendered on the server, from the queries that the API uses.
//!
//! A page is a heading and cards, and most cards hold a table. Only the templates write HTML, and
//! they escape all that they are given.

mod chart;
mod forms;
pub mod frame;
mod layout;
mod pages;
mod rows;
pub mod sign_in;
mod table;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::routing::{get, post};
use tower_http::set_header::SetResponseHeaderLayer;

use crate::api::App;
use crate::api::problem::Problem;
use frame::Frame;
use pages::{alerts, clusters, inputs, overview, owners, pattern, patterns, upgrades};

/// Audit fields are chosen by whoever calls a cluster, so nothing inline may run or load.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("../../assets/style.css")),
    ("/assets/page.js", "text/javascript; charset=utf-8", include_str!("../../assets/page.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

pub fn router() -> Router<App> {
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/patterns", get(patterns::list))
        .route("/patterns/{id}", get(pattern::page))
        .route("/operators", get(owners::operators))
        .route("/operators/{name}", get(owners::operator))
        .route("/service-accounts", get(owners::service_accounts))
        .route("/service-accounts/{name}", get(owners::service_account))
        .route("/clusters", get(clusters::list))
        .route("/clusters/{name}", get(clusters::page))
        .route("/heat-map", get(upgrades::heat_map))
        .route("/rollouts", get(upgrades::rollouts))
        .route("/rollout", get(upgrades::rollout))
        .route("/upgrades/{id}", get(upgrades::report))
        .route("/alerts", get(alerts::list))
        .route("/alerts/{id}", get(alerts::page))
        .route("/inputs", get(inputs::page))
        .route("/mutes", get(alerts::mutes).post(forms::mute))
        .route("/mutes/{id}", post(forms::unmute))
        .route("/sign-in", post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/triage", post(forms::triage))
        .fallback(async |frame: Frame| frame.problem(&Problem::not_found("There is no such page.")));
    let with_assets = ASSETS.into_iter().fold(pages, |router, (path, kind, content)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    });
    with_assets
        .layer(SetResponseHeaderLayer::overriding(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)))
}
