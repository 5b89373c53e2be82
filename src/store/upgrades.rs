//! Upgrades, and the report of each.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::filter::Filter;
use super::page::{Page, Paging};
use super::reports::{Classed, OCCASIONS, Occasion, Wanted};
use super::sql::Sql;
use super::{Result, Store};
use crate::cluster::Selector;
use crate::id::Id;
use crate::pattern::Pattern;
use crate::time::Time;
use crate::upgrade::report::Class;
use crate::upgrade::version;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
pub struct UpgradeFilter {
    /// The cluster's name.
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// A selector of cluster labels, such as env=canary.
    #[arg(long)]
    #[param(value_type = Option<String>)]
    pub selector: Option<Selector>,
    /// kubernetes, openshift or an operator's name.
    #[arg(long)]
    pub component: Option<String>,
    /// The version that was upgraded to.
    #[arg(long, value_name = "VERSION")]
    pub to: Option<String>,
}

impl UpgradeFilter {
    pub fn clusters(&self) -> Filter {
        Filter { cluster: self.cluster.clone(), selector: self.selector.clone(), ..Filter::default() }
    }

    pub(super) fn conditions(&self, sql: &mut Sql) {
        self.clusters().cluster_conditions(sql);
        sql.optional(" AND component = ", self.component.as_deref())
            .optional(" AND version = ", self.to.as_deref().map(|to| version::clean(to).unwrap_or(to)));
    }
}

/// One component's change of version on one cluster.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Upgrade {
    pub id: Id,
    pub cluster: String,
    pub component: String,
    /// Null for an install.
    pub from: Option<String>,
    pub to: String,
    pub at: Time,
    pub rollback: bool,
    /// The report can still change.
    pub provisional: bool,
    /// Of the 48 hours before it, in event time.
    pub watched_before_seconds: u64,
    pub watched_after_seconds: u64,
    pub counts: ClassCounts,
}

/// How many patterns each class of a report has.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClassCounts {
    pub new: usize,
    pub transient: usize,
    pub gone: usize,
    pub unchanged: usize,
}

/// What an upgrade changed. The patterns' totals are those of its cluster.
#[derive(Debug, Serialize, ToSchema)]
pub struct Report {
    #[serde(flatten)]
    pub upgrade: Upgrade,
    /// Not there before, and recurring since.
    pub new: Vec<Pattern>,
    /// Not there before, and seen since without recurring.
    pub transient: Vec<Pattern>,
    /// There before, and no longer active.
    pub gone: Vec<Pattern>,
    /// There before, and still active.
    pub unchanged: Vec<Pattern>,
}

impl Store {
    /// Newest first.
    pub async fn upgrades(&self, filter: &UpgradeFilter, paging: &Paging) -> Result<Page<Upgrade>> {
        let mut sql =
            Sql::new("SELECT ARRAY[-(date_part('epoch', since) * 1e6)::bigint] AS rank, upgrade::text AS tie, ");
        filter.conditions(sql.text(OCCASIONS));
        let page: Page<Occasion> = self.page(sql, paging).await?;
        let classed = self.classes(&page.items, Wanted::All).await?;
        Ok(page.map(|occasion| self.summary(&occasion, &classed)))
    }

    pub async fn report(&self, id: Id) -> Result<Option<Report>> {
        let mut sql = Sql::new("SELECT ");
        sql.text(OCCASIONS).text(" AND upgrade = ").value(id);
        let occasions: Vec<Occasion> = self.fetch(sql).await?;
        let Some(occasion) = occasions.first() else { return Ok(None) };
        let classed = self.classes(&occasions, Wanted::All).await?;
        let on_cluster = Filter { cluster: Some(occasion.name.clone()), ..Filter::default() };
        let patterns = self.patterns_by_id(&on_cluster, classed.iter().map(|classed| classed.pattern)).await?;
        let of = |class: Class| {
            let ids = std::collections::HashSet::<Id>::from_iter(
                classed.iter().filter(|classed| classed.class == class).map(|classed| classed.pattern),
            );
            patterns.iter().filter(|pattern| ids.contains(&pattern.id)).cloned().collect()
        };
        Ok(Some(Report {
            upgrade: self.summary(occasion, &classed),
            new: of(Class::New),
            transient: of(Class::Transient),
            gone: of(Class::Gone),
            unchanged: of(Class::Unchanged),
        }))
    }

    /// For each cluster in service, the latest upgrade that matches, those of the hour before it, and earlier tries at the same versions.
    pub async fn latest_upgrades(&self, filter: &UpgradeFilter) -> Result<Vec<Occasion>> {
        let mut sql = Sql::new(
            "SELECT * FROM (SELECT max(since) OVER (PARTITION BY stint.cluster) AS latest, max(since) OVER (PARTITION BY stint.cluster, component, version) AS last_try, ",
        );
        filter.conditions(sql.text(OCCASIONS));
        sql.text(" AND retired_at IS NULL) AS matching WHERE last_try >= latest - interval '1 hour' AND since >= last_try - interval '3 days' ORDER BY name, since");
        self.fetch(sql).await
    }

    pub async fn classes(&self, occasions: &[Occasion], wanted: Wanted) -> Result<Vec<Classed>> {
        self.run(async |db| self.classify(db, occasions, wanted).await).await
    }

    pub fn summary(&self, occasion: &Occasion, classed: &[Classed]) -> Upgrade {
        let outlook = self.outlook(occasion);
        let count = |class| {
            classed.iter().filter(|classed| classed.upgrade == occasion.upgrade && classed.class == class).count()
        };
        Upgrade {
            id: occasion.upgrade,
            cluster: occasion.name.clone(),
            component: occasion.component.clone(),
            from: occasion.from_version.clone(),
            to: occasion.version.clone(),
            at: occasion.since,
            rollback: occasion
                .from_version
                .as_deref()
                .is_some_and(|from| version::order(from) > version::order(&occasion.version)),
            provisional: outlook.is_provisional(),
            watched_before_seconds: outlook.watched_before().as_secs(),
            watched_after_seconds: outlook.watched_after().as_secs(),
            counts: ClassCounts {
                new: count(Class::New),
                transient: count(Class::Transient),
                gone: count(Class::Gone),
                unchanged: count(Class::Unchanged),
            },
        }
    }
}
