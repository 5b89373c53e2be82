//! The filters that every list, page and command shares, and the SQL that applies them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::sql::Sql;
use crate::cluster::Selector;
use crate::denial::Cause;
use crate::denial::subject::{SERVICE_ACCOUNT_PREFIX, SubjectKind};
use crate::id::Id;
use crate::pattern::State;
use crate::time::{DAY, HOUR, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// One pattern, by its id.
    #[arg(long, value_name = "ID")]
    pub pattern: Option<Id>,
    /// The operator's name.
    #[arg(long)]
    pub operator: Option<String>,
    /// The team that an operator rule names.
    #[arg(long)]
    pub team: Option<String>,
    /// The full user name, or a service account as namespace:name.
    #[arg(long)]
    pub subject: Option<String>,
    /// service_account, user, node, anonymous or unknown.
    #[arg(long)]
    pub subject_kind: Option<SubjectKind>,
    /// The cluster's name.
    #[arg(long)]
    pub cluster: Option<String>,
    /// A selector of cluster labels, such as env=prod,region!=eu.
    #[arg(long)]
    #[param(value_type = Option<String>)]
    pub selector: Option<Selector>,
    /// The namespace that requests were aimed at.
    #[arg(long)]
    pub namespace: Option<String>,
    /// Why requests were refused, such as rbac or escalation.
    #[arg(long)]
    pub cause: Option<Cause>,
    /// The request's verb.
    #[arg(long)]
    pub verb: Option<String>,
    /// The resource, as pods or pods/log.
    #[arg(long)]
    pub resource: Option<String>,
    /// open, acknowledged, muted or resolved.
    #[arg(long)]
    pub state: Option<State>,
    /// Whether the pattern has recurred.
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    pub recurring: Option<bool>,
    /// Whether the pattern is still going on.
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    pub active: Option<bool>,
    /// Whether it is noise: muted, not of a service account, or a quota, node or terminating namespace.
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    pub noise: Option<bool>,
    /// Count from the start of the hour that holds this time.
    #[arg(long, value_name = "TIME")]
    pub since: Option<Time>,
    /// Count what came before this time, which is rounded up to a whole hour.
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
    /// Words that must all occur in the subject, operator or request.
    #[arg(short, long, value_name = "WORDS")]
    pub q: Option<String>,
    /// Only these patterns. Users cannot give it.
    #[serde(skip)]
    #[arg(skip)]
    pub among: Option<Vec<Id>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Window {
    /// The start of the whole hours that were counted, if `since` was given.
    pub since: Option<Time>,
    /// Their end, if `until` was given.
    pub until: Option<Time>,
}

impl Window {
    pub(super) fn is_open(self) -> bool {
        self.since.is_none() && self.until.is_none()
    }
}

impl Filter {
    pub fn of_pattern(self, id: Id) -> Filter {
        Filter { pattern: Some(id), ..self }
    }

    /// Namespaces are counted by the day, and all else by the hour.
    pub fn window(&self) -> Window {
        let unit = if self.namespace.is_some() { DAY } else { HOUR };
        Window { since: self.since.map(|since| since.floor(unit)), until: self.until.map(|until| until.ceil(unit)) }
    }

    /// Whether it leaves out part of a pattern's fleet totals other than by time.
    pub(super) fn narrows_pairs(&self) -> bool {
        self.cluster.is_some() || self.selector.is_some() || self.namespace.is_some()
    }

    pub(super) fn narrows_patterns(&self) -> bool {
        Filter { cluster: None, selector: None, since: None, until: None, ..self.clone() } != Filter::default()
    }

    /// Starts a query with three relations: `chosen` patterns by their own fields, their `pairs`
    /// on the wanted clusters, and the `matching` patterns with their totals over those pairs.
    pub(super) fn relations(&self, now: Time) -> Sql {
        let mut sql = Sql::new("WITH chosen AS NOT MATERIALIZED (SELECT * FROM patterns_at(");
        sql.value(now).text(") WHERE true");
        self.pattern_conditions(&mut sql);
        sql.text("), pairs AS NOT MATERIALIZED (");
        self.pairs(&mut sql);
        sql.text(
            "), matching AS NOT MATERIALIZED (
                SELECT id, subject, cause, verb, api_group, resource, subresource, path, permission, policy, missing, scope,
                    subject_kind, operator, operator_source, team, runbook, state, least_namespace, greatest_namespace, totals.* ",
        );
        self.totals(&mut sql);
        // PostgreSQL would take `> 0` to leave a third of the rows, and plan for too few.
        sql.text(" WHERE totals.count <> 0")
            .optional(" AND recurring = ", self.recurring)
            .optional(" AND active = ", self.active)
            .text(") ");
        sql
    }

    fn pattern_conditions(&self, sql: &mut Sql) {
        sql.optional(" AND id = ", self.pattern)
            .optional(" AND operator = ", self.operator.as_deref())
            .optional(" AND team = ", self.team.as_deref())
            .optional(" AND subject_kind = ", self.subject_kind)
            .optional(" AND cause = ", self.cause)
            .optional(" AND verb = ", self.verb.as_deref())
            .optional(" AND state = ", self.state)
            .optional(
                " AND (state = 'muted' OR cause IN ('quota', 'node', 'namespace_terminating') OR (subject_kind NOT IN ('service_account', 'unknown') AND cause <> 'cloud_iam')) = ",
                self.noise,
            );
        if let Some(ids) = &self.among {
            sql.text(" AND id = ANY(").value(ids).text(")");
        }
        if let Some(subject) = &self.subject {
            sql.text(" AND subject = ANY(")
                .value([subject.clone(), format!("{SERVICE_ACCOUNT_PREFIX}{subject}")])
                .text(")");
        }
        if let Some(resource) = &self.resource {
            sql.text(" AND ").value(resource).text(" IN (resource, resource || '/' || subresource)");
        }
        for word in self.q.iter().flat_map(|words| words.split_whitespace()).take(10) {
            sql.text(" AND strpos(lower(concat_ws(' ', subject, operator, cause, verb, 'cannot in', api_group, concat_ws('/', resource, subresource), path, permission, policy, missing, least_namespace, greatest_namespace)), lower(")
                .value(word)
                .text(")) > 0");
        }
    }

    /// Adds conditions on a row of `cluster`.
    pub(super) fn cluster_conditions(&self, sql: &mut Sql) {
        sql.optional(" AND cluster.name = ", self.cluster.as_deref());
        for requirement in self.selector.iter().flat_map(|selector| &selector.requirements) {
            sql.text(if requirement.negated { " AND NOT " } else { " AND " });
            if requirement.values.is_empty() {
                sql.text("cluster.labels ? ").value(&requirement.key);
            } else {
                sql.text("coalesce(cluster.labels ->> ")
                    .value(&requirement.key)
                    .text(" = ANY(")
                    .value(&requirement.values)
                    .text("), false)");
            }
        }
    }

    fn pairs(&self, sql: &mut Sql) {
        let window = self.window();
        sql.text("SELECT * FROM (SELECT cluster, pattern, recurring, active, first_seen, last_seen, ");
        if window.is_open() {
            self.whole_count(sql);
        } else {
            sql.text("CASE WHEN true")
                .optional(" AND first_seen >= ", window.since)
                .optional(" AND last_seen < ", window.until)
                .text(" THEN ");
            self.whole_count(sql);
            sql.text(" ELSE (SELECT sum(");
            self.day_count(sql);
            sql.text(")::bigint FROM pair_day WHERE (cluster, pattern) = (pair.cluster, pair.pattern)");
            self.day_conditions(sql);
            sql.text(") END");
        }
        sql.text(" AS count FROM pair WHERE true")
            .optional(" AND last_seen >= ", window.since)
            .optional(" AND first_seen < ", window.until)
            .optional(" AND namespaces ? ", self.namespace.as_deref());
        if let Some(until) = window.until.filter(|_| !self.needs_each_count()) {
            self.had_denials_by(until, sql);
        }
        self.pair_conditions(sql);
        // Without the fence each count would be worked out twice. Without the test, one that is not used never is.
        sql.text(if self.needs_each_count() { " OFFSET 0) AS counted WHERE count > 0" } else { ") AS counted" });
    }

    /// Whether only its count can tell if a pair had denials in the window.
    fn needs_each_count(&self) -> bool {
        self.namespace.is_some() && !self.window().is_open()
    }

    /// A pair that went on past the window may have had none in it. The window's last whole day, which is
    /// read once for all pairs, settles that for most.
    fn had_denials_by(&self, until: Time, sql: &mut Sql) {
        sql.text(" AND (last_seen < ").value(until);
        for day in [Some(until.floor(DAY) - DAY), None] {
            sql.text(" OR EXISTS (SELECT FROM pair_day WHERE cluster = pair.cluster AND pattern = pair.pattern");
            self.day_conditions(sql.optional(" AND day = ", day));
            self.day_count(sql.text(" AND "));
            sql.text(" <> 0)");
        }
        sql.text(")");
    }

    /// Adds conditions on a row that has a `pattern` and a `cluster`.
    fn pair_conditions(&self, sql: &mut Sql) {
        if self.narrows_patterns() {
            sql.text(" AND pattern IN (SELECT id FROM chosen)");
        }
        self.on_clusters(sql);
    }

    /// Adds conditions on a row that has a `cluster`.
    pub(super) fn on_clusters(&self, sql: &mut Sql) {
        if self.cluster.is_some() || self.selector.is_some() {
            self.cluster_conditions(sql.text(" AND cluster IN (SELECT id FROM cluster WHERE true"));
            sql.text(")");
        }
    }

    /// From the fewest rows that can give them.
    fn totals(&self, sql: &mut Sql) {
        const OVER_PAIRS: &str = "count(*) AS cluster_count, count(*) FILTER (WHERE recurring AND active) AS failing_cluster_count,
            bool_or(recurring) AS recurring, bool_or(active) AS active, min(first_seen) AS first_seen, max(last_seen) AS last_seen";
        let window = self.window();
        match (window.since, window.until, self.narrows_pairs()) {
            (None, None, false) => sql.text(
                "FROM chosen, LATERAL (SELECT count, clusters::bigint AS cluster_count, failing_clusters::bigint AS failing_cluster_count,
                     recurring_clusters > 0 AS recurring, active_clusters > 0 AS active, first_seen, last_seen) AS totals",
            ),
            // The fleet's totals, less the pairs that have been quiet since then.
            (Some(since), None, false) => {
                self.sum_days(sql.text("FROM chosen JOIN ("), "pattern_day");
                sql.text(
                    " GROUP BY pattern) AS counted ON counted.pattern = id LEFT JOIN (
                         SELECT pattern, count(*) AS quiet, count(*) FILTER (WHERE recurring AND active) AS quiet_failing,
                             count(*) FILTER (WHERE recurring) AS quiet_recurring, count(*) FILTER (WHERE active) AS quiet_active
                         FROM pair WHERE last_seen < ",
                );
                sql.value(since).text(
                    " GROUP BY pattern) AS quiet ON quiet.pattern = id,
                     LATERAL (SELECT counted.count, clusters - coalesce(quiet, 0) AS cluster_count, failing_clusters - coalesce(quiet_failing, 0) AS failing_cluster_count,
                         recurring_clusters > coalesce(quiet_recurring, 0) AS recurring, active_clusters > coalesce(quiet_active, 0) AS active, first_seen, last_seen) AS totals",
                )
            }
            (.., is_narrow) if !window.is_open() && !self.needs_each_count() => {
                let days = if is_narrow { "pair_day" } else { "pattern_day" };
                self.sum_days(sql.text("FROM chosen JOIN (SELECT * FROM ("), days);
                self.pair_conditions(sql);
                sql.text(" GROUP BY pattern) AS counted JOIN (SELECT pattern, ")
                    .text(OVER_PAIRS)
                    .text(" FROM pairs GROUP BY pattern) AS spread USING (pattern)) AS totals ON pattern = id")
            }
            _ => sql
                .text("FROM chosen JOIN (SELECT pattern, sum(count)::bigint AS count, ")
                .text(OVER_PAIRS)
                .text(" FROM pairs GROUP BY pattern) AS totals ON pattern = id"),
        };
    }

    fn sum_days(&self, sql: &mut Sql, table: &'static str) {
        self.day_count(sql.text("SELECT pattern, sum("));
        self.day_conditions(sql.text(")::bigint AS count FROM ").text(table).text(" WHERE true"));
    }

    fn whole_count(&self, sql: &mut Sql) {
        match &self.namespace {
            Some(namespace) => sql.text("(namespaces -> ").value(namespace).text(")::bigint"),
            None => sql.text("count"),
        };
    }

    /// The part of a day's row that the filter keeps.
    pub(super) fn day_count(&self, sql: &mut Sql) {
        let Window { since, until } = self.window();
        let within_day = |edge: Option<Time>| {
            edge.map(|edge| (edge.floor(DAY), (edge.index(HOUR) % 24) as i32)).filter(|(_, hour)| *hour > 0)
        };
        match within_day(until) {
            Some((day, hour)) => {
                sql.text("CASE WHEN day = ").value(day).text(" THEN upto[").value(hour).text("] ELSE count END");
            }
            None => self.whole_count(sql),
        }
        if let Some((day, hour)) = within_day(since) {
            sql.text(" - CASE WHEN day = ").value(day).text(" THEN upto[").value(hour).text("] ELSE 0 END");
        }
    }

    pub(super) fn day_conditions(&self, sql: &mut Sql) {
        let Window { since, until } = self.window();
        sql.optional(" AND day >= ", since.map(|since| since.floor(DAY))).optional(" AND day < ", until);
    }
}
