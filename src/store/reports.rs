//! Loads what upgrades' reports need, and classifies their patterns.

use std::collections::HashMap;

use sqlx::{FromRow, PgConnection, Row};

use super::types::each;
use super::{Result, Store};
use crate::id::Id;
use crate::pattern::Identity;
use crate::pattern::activity::{Heard, RECENT_SPANS, Times};
use crate::pattern::restart::Restarts;
use crate::time::Time;
use crate::upgrade::report::{Class, LOOK_BACK, Outlook, is_forerunner};

/// An upgrade with its cluster.
#[derive(Clone, FromRow)]
pub struct Occasion {
    pub upgrade: Id,
    pub cluster: i32,
    pub name: String,
    pub component: String,
    pub version: String,
    pub from_version: Option<String>,
    pub since: Time,
    pub until: Option<Time>,
    heard: Heard,
    restarts: Restarts,
}

/// To be followed by conditions on `stint` and `cluster`.
pub(super) const OCCASIONS: &str = "stint.*, cluster.name, heard, restarts FROM stint JOIN cluster ON cluster.id = stint.cluster WHERE upgrade IS NOT NULL";

#[derive(Clone, Copy, Debug)]
pub struct Classed {
    pub upgrade: Id,
    pub pattern: Id,
    pub class: Class,
    /// The upgrade is of the pattern's own operator.
    pub is_own: bool,
    /// When it last became recurring, if it is active now.
    pub failing_since: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    All,
    /// Far cheaper: a pattern that has recurred without a break since before the upgrade is not loaded.
    OnlyNew,
}

impl Store {
    pub fn outlook<'a>(&'a self, occasion: &'a Occasion) -> Outlook<'a> {
        Outlook {
            at: occasion.since,
            next: occasion.until,
            heard: &occasion.heard,
            restarts: &occasion.restarts,
            thresholds: &self.thresholds,
        }
    }

    pub(super) async fn classify(
        &self,
        db: &mut PgConnection,
        occasions: &[Occasion],
        wanted: Wanted,
    ) -> Result<Vec<Classed>> {
        // A pair's days are loaded only if its newest spans will not do. They do if they are all that it has, or reach far
        // enough back. They do too if it is `chronic`, recurring from before the upgrade until now, and none is past the report's end.
        let rows = sqlx::query(
            "SELECT upgrade, pair.pattern, is_own(stint.*, subject.*), CASE WHEN active THEN run_recurring_at END, cause = 'unexplained', subject.name,
                 CASE WHEN length(recent) < $5 OR substr(recent, 1, 8) <= int8send((date_part('epoch', since - $3) * 1e6)::bigint)
                     OR (chronic AND pair.last_seen < least(since + $2, until)) THEN recent
                 ELSE (SELECT string_agg(times, '' ORDER BY day) FROM pair_day
                     WHERE (cluster, pattern) = (pair.cluster, pair.pattern) AND day > since - $3 - interval '1 day' AND day <= since + $2) END,
                 chronic
             FROM stint JOIN pair USING (cluster) JOIN pattern ON pattern.id = pair.pattern JOIN subject ON subject.name = pattern.subject,
                 LATERAL (SELECT coalesce(active AND run_recurring_at < since, false) AS chronic) AS run
             WHERE upgrade = ANY($1) AND pair.first_seen <= since + $2 AND pair.last_seen >= since - $3
                 AND (component IN ('kubernetes', 'openshift') OR is_own(stint.*, subject.*))
                 AND ($4 OR pair.pattern IN (SELECT id FROM pattern WHERE cause = 'unexplained')
                     OR (recurring AND pair.last_seen >= since AND coalesce(run_recurring_at >= since, true)))
                 -- This follows from the last, but needs no join.
                 AND ($4 OR coalesce(run_recurring_at >= $6, true) OR pair.pattern IN (SELECT id FROM pattern WHERE cause = 'unexplained'))",
        )
        .persistent(false)
        .bind(each(occasions, |occasion| occasion.upgrade))
        .bind(self.thresholds.report_window)
        .bind(LOOK_BACK)
        .bind(wanted == Wanted::All)
        .bind(RECENT_SPANS as i32 * 16)
        .bind(occasions.iter().map(|occasion| occasion.since).min())
        .fetch_all(&mut *db)
        .await?;

        let outlooks: HashMap<Id, Outlook<'_>> =
            occasions.iter().map(|occasion| (occasion.upgrade, self.outlook(occasion))).collect();
        let (mut judged, mut unexplained) = (Vec::new(), HashMap::<(Id, &str), Vec<Id>>::new());
        for row in &rows {
            let (upgrade, pattern, times): (Id, Id, Option<Times>) =
                (row.try_get(0)?, row.try_get(1)?, row.try_get(6)?);
            let times = times.unwrap_or_default();
            let was_there = row.try_get(7)? || outlooks[&upgrade].had(&times);
            if was_there && row.try_get(4)? {
                unexplained.entry((upgrade, row.try_get(5)?)).or_default().push(pattern);
            }
            judged.push((upgrade, pattern, times, was_there));
        }
        let identities = if unexplained.is_empty() {
            HashMap::new()
        } else {
            identities(db, each(&judged, |(_, pattern, ..)| *pattern)).await?
        };

        let mut classed = Vec::new();
        for (row, (upgrade, pattern, times, was_there)) in rows.iter().zip(judged) {
            let mut forerunners = unexplained.get(&(upgrade, row.try_get(5)?)).into_iter().flatten();
            let has_forerunner = forerunners.any(|old| {
                identities.get(old).zip(identities.get(&pattern)).is_some_and(|(old, new)| is_forerunner(old, new))
            });
            let outlook = &outlooks[&upgrade];
            let class = outlook
                .class(&times, was_there)
                .and_then(|class| if has_forerunner { outlook.class(&times, true) } else { Some(class) });
            if let Some(class) = class.filter(|class| wanted == Wanted::All || *class == Class::New) {
                classed.push(Classed {
                    upgrade,
                    pattern,
                    class,
                    is_own: row.try_get(2)?,
                    failing_since: row.try_get(3)?,
                });
            }
        }
        Ok(classed)
    }
}

async fn identities(db: &mut PgConnection, patterns: Vec<Id>) -> Result<HashMap<Id, Identity>> {
    let rows = sqlx::query("SELECT * FROM pattern WHERE id = ANY($1)").bind(patterns).fetch_all(db).await?;
    rows.iter().map(|row| Ok((row.try_get("id")?, Identity::from_row(row)?))).collect()
}
