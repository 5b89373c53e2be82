//! What only the dashboard asks: blind spots, a timeline's marks, and the heat map.

use std::collections::BTreeMap;

use super::filter::Filter;
use super::rollouts::IN_STINT;
use super::sql::Sql;
use super::{Result, Store};
use crate::cluster::Shown;
use crate::pattern::Pattern;
use crate::time::Time;

/// The clusters on a version on which an operator had a recurring pattern. Without an operator, all clusters on it.
#[derive(sqlx::FromRow)]
pub struct Heat {
    pub operator: Option<String>,
    pub version: String,
    pub clusters: i64,
}

impl Store {
    /// Each kind of gap in coverage, with the clusters that have it.
    pub async fn blind_spots(&self, filter: &Filter) -> Result<BTreeMap<String, Vec<String>>> {
        let mut sql = Sql::new(
            "SELECT cluster.name, shown, coalesce(denials_only, false), id IN (SELECT cluster FROM stint WHERE component IN ('kubernetes', 'openshift')),
                 input.kind IS DISTINCT FROM 'import' AND coalesce(last_heard < ",
        );
        sql.value(self.now() - self.thresholds.silent_after)
            .text(", true) FROM cluster LEFT JOIN input ON input.name = cluster.input WHERE retired_at IS NULL");
        filter.cluster_conditions(&mut sql);
        sql.text(" ORDER BY 1");
        let mut spots = BTreeMap::<String, Vec<String>>::new();
        for (name, shown, denials_only, has_version, is_silent) in
            self.fetch::<(String, i32, bool, bool, bool)>(sql).await?
        {
            for gap in Shown(shown)
                .missing(has_version, denials_only)
                .into_iter()
                .chain(is_silent.then(|| "silent".to_owned()))
            {
                spots.entry(gap).or_default().push(name.clone());
            }
        }
        Ok(spots)
    }

    /// When each version of the platform or the pattern's operator first reached one of its clusters. The latest six, oldest first.
    pub async fn upgrade_marks(&self, pattern: &Pattern) -> Result<Vec<(String, String, Time)>> {
        let mut sql = Sql::new(
            "SELECT * FROM (SELECT component, version, min(since) FROM stint JOIN pair USING (cluster) JOIN subject ON subject.name = ",
        );
        sql.value(pattern.identity.subject.as_deref().unwrap_or_default())
            .text(" WHERE upgrade IS NOT NULL AND pattern = ")
            .value(pattern.id);
        sql.text(" AND (component IN ('kubernetes', 'openshift') OR is_own(stint.*, subject.*)) GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 6) AS latest ORDER BY 3");
        self.fetch(sql).await
    }

    pub async fn label_names(&self) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT jsonb_object_keys(labels) FROM cluster ORDER BY 1").await
    }

    /// The platform, and then the operators that have had an upgrade.
    pub async fn components(&self) -> Result<Vec<String>> {
        self.names(
            "SELECT component FROM stint WHERE upgrade IS NOT NULL OR component IN ('kubernetes', 'openshift')
             GROUP BY 1 ORDER BY component NOT IN ('kubernetes', 'openshift'), max(since) DESC",
        )
        .await
    }

    async fn names(&self, query: &'static str) -> Result<Vec<String>> {
        self.run(async |db| Ok(sqlx::query_scalar(query).fetch_all(db).await?)).await
    }

    pub async fn heat(&self, filter: &Filter, component: &str) -> Result<Vec<Heat>> {
        let mut sql = Filter { noise: Some(false), ..Filter::default() }.relations(self.now());
        sql.text(", ran AS (SELECT stint.* FROM stint JOIN cluster ON cluster.id = stint.cluster WHERE component = ")
            .value(component);
        filter.cluster_conditions(&mut sql);
        sql.text(
            "), had AS (
                 SELECT operator, cluster, array_agg(pattern) AS patterns, min(pair.first_seen) AS first_seen, max(pair.last_seen) AS last_seen
                 FROM pair JOIN chosen ON id = pattern WHERE operator IS NOT NULL AND recurring GROUP BY 1, 2)
             SELECT NULL AS operator, version, count(DISTINCT cluster) AS clusters FROM ran GROUP BY version UNION ALL
             SELECT operator, version, count(*) FROM (SELECT DISTINCT operator, version, cluster FROM ran JOIN had USING (cluster) WHERE ",
        );
        sql.text(IN_STINT).text(") AS hit GROUP BY 1, 2");
        self.fetch(sql).await
    }
}
