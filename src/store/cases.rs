//! Loads what a fix needs to know of the patterns that match.

use std::collections::HashMap;

use super::filter::Filter;
use super::page::{MOST_ITEMS, Paging};
use super::patterns::Sort;
use super::types::{each, from_json};
use super::{Result, Store};
use crate::fix::Case;
use crate::id::Id;
use crate::limits::Limits;
use crate::pattern::activity::{Timeline, Times};
use crate::pattern::detail::Detail;
use crate::pattern::restart::Restarts;

/// Of a bug report's patterns, this many get their versions and a sample.
const MOST_DESCRIBED: usize = 20;

impl Store {
    /// `None` if more patterns match than one fix can hold.
    pub async fn cases(&self, filter: &Filter, for_report: bool) -> Result<Option<Vec<Case>>> {
        let page = self.patterns(filter, Sort::Rank, &Paging::first(MOST_ITEMS)).await?;
        if page.next_cursor.is_some() {
            return Ok(None);
        }
        let mut sql = filter.relations(self.now());
        sql.text(
            "SELECT pattern, name, detail, CASE WHEN NOT pair.recurring THEN recent END, CASE WHEN NOT pair.recurring THEN restarts END
             FROM pairs JOIN pair USING (cluster, pattern) JOIN cluster ON cluster.id = pairs.cluster WHERE pattern = ANY(",
        );
        sql.value(each(&page.items, |pattern| pattern.id)).text(") ORDER BY name");
        let mut cases = Vec::from_iter(page.items.into_iter().map(Case::new));
        let mut by_id = HashMap::<Id, &mut Case>::from_iter(cases.iter_mut().map(|case| (case.pattern.id, case)));
        let limits = Limits { namespaces: self.rules.limits.namespaces.max(500), ..self.rules.limits.clone() };
        for (pattern, cluster, detail, recent, restarts) in
            self.fetch::<(Id, String, String, Option<Times>, Option<Restarts>)>(sql).await?
        {
            let Some(case) = by_id.get_mut(&pattern) else { continue };
            let mut detail: Detail = from_json(&detail)?;
            detail.namespaces.retain(|namespace, _| filter.namespace.as_ref().is_none_or(|wanted| wanted == namespace));

            let is_noise =
                recent.zip(restarts).is_some_and(|(times, restarts)| Timeline::new(&times, &restarts).last().is_none());
            case.add_cluster(cluster, &detail, is_noise, &limits);
        }
        for case in cases.iter_mut().take(if for_report { MOST_DESCRIBED } else { 0 }) {
            let filter = filter.clone().of_pattern(case.pattern.id);
            let (versions, samples) =
                tokio::try_join!(self.on_versions(&filter, &case.pattern), self.samples(&filter))?;
            case.versions = versions
                .iter()
                .map(|on| format!("{} {}: {} of {} clusters", on.component, on.version, on.affected, on.observed))
                .collect();
            case.sample = samples.into_iter().find_map(|sample| sample.message);
        }
        Ok(Some(cases))
    }
}
