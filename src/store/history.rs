//! Counts over time.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::filter::Filter;
use super::sql::Sql;
use super::{Result, Store};
use crate::id::Id;
use crate::time::{DAY, HOUR, Time};

/// The count of one hour or day.
#[derive(Clone, Copy, Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct Bucket {
    pub time: Time,
    pub count: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Hour,
    Day,
}

impl Step {
    pub fn duration(self) -> std::time::Duration {
        if self == Step::Hour { HOUR } else { DAY }
    }
}

/// The day rows of the patterns that match.
fn days(filter: &Filter, sql: &mut Sql) {
    match (filter.narrows_patterns(), filter.narrows_pairs()) {
        (false, _) => filter.on_clusters(sql.text(" FROM cluster_day WHERE true")),
        (true, is_narrow) => {
            let pairs = " FROM pair_day WHERE (cluster, pattern) IN (SELECT cluster, pattern FROM pairs) AND ";
            sql.text(if is_narrow { pairs } else { " FROM pattern_day WHERE " })
                .text("pattern IN (SELECT id FROM matching)");
        }
    }
    filter.day_conditions(sql);
}

impl Store {
    /// The days that have denials, oldest first.
    pub async fn daily(&self, filter: &Filter) -> Result<Vec<Bucket>> {
        let mut sql = filter.relations(self.now());
        sql.text("SELECT * FROM (SELECT day AS time, sum(");
        filter.day_count(&mut sql);
        sql.text(")::bigint AS count");
        days(filter, &mut sql);
        sql.text(" GROUP BY day) AS days WHERE count > 0 ORDER BY time");
        self.fetch(sql).await
    }

    /// For each of `patterns`, the hours that have denials, oldest first. Hours are not kept by namespace.
    pub async fn hourly(&self, filter: &Filter, patterns: &[Id]) -> Result<BTreeMap<Id, Vec<Bucket>>> {
        let filter = Filter {
            cluster: filter.cluster.clone(),
            selector: filter.selector.clone(),
            since: filter.since,
            until: filter.until,
            ..Filter::default()
        };
        let mut sql = Sql::new("SELECT pattern, day, upto FROM ");
        sql.text(if filter.narrows_pairs() { "pair_day" } else { "pattern_day" });
        filter.on_clusters(sql.text(" WHERE pattern = ANY(").value(patterns).text(")"));
        filter.day_conditions(&mut sql);

        let window = filter.window();
        let is_wanted = |time: Time| {
            window.since.is_none_or(|since| since <= time) && window.until.is_none_or(|until| time < until)
        };
        let mut days = BTreeMap::<(Id, Time), [i64; 24]>::new();
        for (pattern, day, upto) in self.fetch::<(Id, Time, [i64; 24])>(sql).await? {
            days.entry((pattern, day)).or_default().iter_mut().zip(upto).for_each(|(held, more)| *held += more);
        }
        let mut histories = BTreeMap::<Id, Vec<Bucket>>::new();
        for ((pattern, day), upto) in days {
            let hours = (0..).zip(hours_of(&upto)).map(|(hour, count)| Bucket { time: day + HOUR * hour, count });
            histories.entry(pattern).or_default().extend(hours.filter(|hour| hour.count > 0 && is_wanted(hour.time)));
        }
        Ok(histories)
    }
}

/// Each hour's count, from a day's running totals.
pub(super) fn hours_of(upto: &[i64; 24]) -> [i64; 24] {
    std::array::from_fn(|hour| upto[hour] - hour.checked_sub(1).map_or(0, |before| upto[before]))
}
