//! Clusters.

use axum::Json;
use axum::extract::State;

use super::App;
use super::params::{Order, Params};
use super::problem::Problem;
use crate::store::clusters::Cluster;
use crate::store::filter::Filter;
use crate::store::page::{Page, Paging};

/// The clusters, each with its totals and its coverage.
#[utoipa::path(get, path = "/clusters", operation_id = "list_clusters", params(Filter, Order, Paging), responses((status = 200, description = "A page of them", body = Page<Cluster>)))]
pub async fn list(State(app): State<App>, params: Params) -> Result<Json<Page<Cluster>>, Problem> {
    let (filter, sort, paging) = params.listing()?;
    Ok(Json(app.store.clusters(&filter, sort, &paging).await?))
}
