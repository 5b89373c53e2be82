//! Alerts.

use axum::Json;
use axum::extract::State;

use super::App;
use super::params::Params;
use super::problem::Problem;
use crate::store::alerts::{Alert, AlertFilter};
use crate::store::page::{Page, Paging};

/// The alerts: the firing ones, and then the newest.
#[utoipa::path(get, path = "/alerts", operation_id = "list_alerts", params(AlertFilter, Paging), responses((status = 200, description = "A page of them", body = Page<Alert>)))]
pub async fn list(State(app): State<App>, mut params: Params) -> Result<Json<Page<Alert>>, Problem> {
    Ok(Json(app.store.alerts(&params.take()?, &params.last()?).await?))
}
