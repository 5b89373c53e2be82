//! The HTTP API. Each handler sits with its parameters and its OpenAPI text.

mod alerts;
pub mod body;
pub mod caller;
mod clusters;
mod fix;
mod fleet;
mod ingest;
pub mod params;
mod patterns;
pub mod problem;
mod status;
mod totals;
pub mod triage;
mod upgrades;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::store::Store;
use problem::Problem;

/// What every handler can reach.
#[derive(Clone)]
pub struct App {
    pub store: Store,
    pub policy: std::sync::Arc<crate::alert::Policy>,
    pub is_simulated: bool,
}

pub fn router() -> Router<App> {
    let routes = OpenApiRouter::new()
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
        .routes(routes!(alerts::list));
    Router::new().nest("/api/v1", Router::from(routes).fallback(async || Problem::not_found("there is no such route")))
}

/// The routes of the `ingest` role.
pub fn receiver() -> Router<App> {
    OpenApiRouter::new().nest("/api/v1", OpenApiRouter::new().routes(routes!(ingest::receive))).into()
}

/// The routes of every process, whatever its roles.
pub fn probes() -> Router<App> {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(status::ready))
}

pub fn finish(router: Router<App>, app: App) -> Router {
    router
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(CatchPanicLayer::custom(|_| axum::response::IntoResponse::into_response(Problem::internal())))
        .with_state(app)
}
