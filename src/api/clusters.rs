//! Clusters.

use axum::Json;
use axum::extract::State;

use super::App;
use super::params::{Order, Params};
use super::problem::Problem;
use crate::store::clusters::Cluster;
use crate::store::filter::Filter;
use crate::store::page::{Page, Paging};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Retired {
    /// List the retired clusters instead.
    pub retired: Option<bool>,
}

/// The clusters, each with its totals and its coverage.
#[utoipa::path(get, path = "/clusters", operation_id = "list_clusters", params(Filter, Retired, Order, Paging), responses((status = 200, description = "A page of them", body = Page<Cluster>)))]
pub async fn list(State(app): State<App>, mut params: Params) -> Result<Json<Page<Cluster>>, Problem> {
    let Retired { retired } = params.take()?;
    let (filter, sort, paging) = params.listing()?;
    Ok(Json(app.store.clusters(&filter, retired.unwrap_or(false), sort, &paging).await?))
}
