-- A public interface, described in docs/monitoring.md. A later migration may add columns, but not change or remove one.
-- A view reads tables with its owner's rights, but a function in it has only the caller's. So these call none of ours.

CREATE VIEW denywatch_patterns AS
SELECT lpad(to_hex(p.id), 16, '0') AS id, p.subject, s.kind AS subject_kind, s.operator, s.team,
    p.cause, p.verb, p.api_group, p.resource, p.subresource, p.path, p.permission, p.policy, p.scope,
    -- As in `patterns_at`.
    CASE WHEN p.id IN (SELECT m.pattern FROM muted m WHERE m.until > now() AND m.cluster IS NULL AND m.selector IS NULL) THEN 'muted'
         WHEN t.until <= now() THEN 'open' ELSE coalesce(t.state, 'open') END AS state,
    p.count AS denials, p.clusters, p.recurring_clusters, p.active_clusters, p.failing_clusters, p.first_seen, p.last_seen
FROM pattern p JOIN subject s ON s.name = p.subject LEFT JOIN triage t ON t.pattern = p.id AND t.is_current;
COMMENT ON VIEW denywatch_patterns IS 'Each pattern, with its owner, its present state and its totals across the fleet';

CREATE VIEW denywatch_pattern_clusters AS
SELECT lpad(to_hex(p.pattern), 16, '0') AS pattern, c.name AS cluster, p.count AS denials, p.recurring, p.active,
    p.first_seen, p.last_seen
FROM pair p JOIN cluster c ON c.id = p.cluster;
COMMENT ON VIEW denywatch_pattern_clusters IS 'One pattern on one cluster';

CREATE VIEW denywatch_clusters AS
SELECT name, display_name, labels, input, first_heard, last_heard, retired_at FROM cluster;
COMMENT ON VIEW denywatch_clusters IS 'Each cluster, retired ones included';

CREATE VIEW denywatch_hourly AS
SELECT lpad(to_hex(d.pattern), 16, '0') AS pattern, d.day, d.day + (h - 1) * interval '1 hour' AS hour,
    d.upto[h] - coalesce(d.upto[h - 1], 0) AS denials
FROM pattern_day d, generate_series(1, 24) AS h
WHERE d.upto[h] > coalesce(d.upto[h - 1], 0);
COMMENT ON VIEW denywatch_hourly IS 'The denials of a pattern in each hour that had any. Only a filter on day can use an index';

CREATE VIEW denywatch_daily AS
SELECT lpad(to_hex(pattern), 16, '0') AS pattern, day, count AS denials FROM pattern_day;
COMMENT ON VIEW denywatch_daily IS 'The denials of a pattern on each UTC day that had any';

CREATE VIEW denywatch_upgrades AS
SELECT lpad(to_hex(s.upgrade), 16, '0') AS id, c.name AS cluster, s.component, s.from_version, s.version AS to_version,
    s.since AS started_at, s.until AS replaced_at
FROM stint s JOIN cluster c ON c.id = s.cluster
WHERE s.upgrade IS NOT NULL;
COMMENT ON VIEW denywatch_upgrades IS 'Each change of the version of a component on a cluster';

CREATE VIEW denywatch_alerts AS
SELECT id, kind, labels ->> 'severity' AS severity, labels ->> 'operator' AS operator, labels ->> 'team' AS team,
    labels, summary, clusters, ARRAY(SELECT lpad(to_hex(p), 16, '0') FROM unnest(patterns) AS p) AS patterns,
    started_at, resolved_at
FROM alert;
COMMENT ON VIEW denywatch_alerts IS 'Each alert. It is firing while resolved_at is null';

CREATE VIEW denywatch_inputs AS
SELECT i.name, i.kind, i.events, i.log_lines, i.skipped, i.rejected, i.denials, i.duplicates,
    (SELECT count(*) FROM gap g WHERE g.input = i.name) AS gaps,
    -- Of the group and the Kafka cluster that read the topic last.
    (SELECT sum(k.lag)::bigint FROM kafka_offset k WHERE 'kafka:' || k.topic = i.name
     GROUP BY k.kafka_cluster, k.group_id ORDER BY max(k.checked_at) DESC NULLS LAST LIMIT 1) AS lag,
    i.last_record_at
FROM input i;
COMMENT ON VIEW denywatch_inputs IS 'Each source of records, with its totals';
