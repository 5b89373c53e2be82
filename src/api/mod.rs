//! The HTTP API. Each handler sits with its parameters and its OpenAPI text.

pub mod access;
mod alerts;
pub mod body;
pub mod caller;
mod clusters;
mod csv;
mod fix;
mod fleet;
mod guard;
mod ingest;
mod metrics;
mod openapi;
pub mod params;
mod patterns;
pub mod problem;
mod status;
mod totals;
pub mod triage;
mod upgrades;

use axum::Router;

use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware;
use axum::response::IntoResponse;
use axum::routing::get;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::store::Store;
use problem::Problem;

/// What every handler can reach.
#[derive(Clone)]
pub struct App {
    pub store: Store,
    pub access: std::sync::Arc<access::Access>,
    /// The dashboard's answer to someone who is not signed in.
    pub sign_in_page: fn(&App, axum::http::request::Parts) -> axum::response::Response,
    pub policy: std::sync::Arc<crate::alert::Policy>,
    pub is_simulated: bool,
}

const PREFIX: &str = "/api/v1";

fn queries() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(status::status))
        .routes(routes!(status::rejected))
        .routes(routes!(patterns::list))
        .routes(routes!(patterns::one))
        .routes(routes!(totals::service_accounts))
        .routes(routes!(totals::operators))
        .routes(routes!(fix::fix))
        .routes(routes!(triage::decide))
        .routes(routes!(triage::mutes, triage::mute))
        .routes(routes!(triage::unmute))
        .routes(routes!(clusters::list, fleet::update))
        .routes(routes!(fleet::retire))
        .routes(routes!(fleet::version))
        .routes(routes!(fleet::inventory))
        .routes(routes!(upgrades::list))
        .routes(routes!(upgrades::one))
        .routes(routes!(upgrades::rollouts))
        .routes(routes!(upgrades::gate))
        .routes(routes!(alerts::list))
}

fn receiving() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(ingest::receive))
}

/// The API of the `web` role.
pub fn router() -> Router<App> {
    let declared = OpenApiRouter::with_openapi(<openapi::Base as utoipa::OpenApi>::openapi())
        .nest(PREFIX, queries().merge(receiving()))
        .into_openapi();
    let document = axum::Json(openapi::document(&declared));
    let routes = Router::from(queries())
        .layer(middleware::from_fn(csv::convert))
        .route("/openapi.json", get(async move || document));
    Router::new().nest(PREFIX, routes.fallback(async || Problem::not_found("there is no such route")))
}

/// The routes of the `ingest` role.
pub fn receiver() -> Router<App> {
    OpenApiRouter::new().nest(PREFIX, receiving()).into()
}

/// The routes of every process, whatever its roles.
pub fn probes() -> Router<App> {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(status::ready))
        .route("/metrics", get(metrics::metrics))
}

pub fn finish(router: Router<App>, app: App) -> Router {
    router
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(middleware::from_fn_with_state(app.clone(), guard::guard))
        .layer(CatchPanicLayer::custom(|_| Problem::internal().into_response()))
        .layer(middleware::from_fn(metrics::measure))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .layer(SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache")))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(app)
}
