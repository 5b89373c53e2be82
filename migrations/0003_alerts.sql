-- What people decided, and what they were told.

CREATE TABLE triage (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pattern    bigint NOT NULL,
    is_current boolean NOT NULL,
    state      text NOT NULL,
    author     text NOT NULL,
    note       text,
    link       text,
    until      timestamptz,
    fixed_in   jsonb NOT NULL,
    at         timestamptz NOT NULL
);
CREATE INDEX ON triage (pattern);
CREATE UNIQUE INDEX ON triage (pattern) WHERE is_current;

-- A mute that is deleted gets an end, so that its history stays.
CREATE TABLE mute (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pattern    bigint,
    operator   text,
    subject    text,
    cause      text,
    verb       text,
    resource   text,
    namespace  text,
    cluster    text,
    selector   text,
    author     text NOT NULL,
    note       text,
    link       text,
    until      timestamptz,
    created_at timestamptz NOT NULL,
    deleted_by text,
    subject_like text GENERATED ALWAYS AS (replace(regexp_replace(subject, '[\\%_]', '\\\&', 'g'), '*', '%')) STORED
);

CREATE VIEW muted AS
SELECT p.id AS pattern, m.cluster, m.selector, coalesce(m.until, 'infinity') AS until
FROM mute m, pattern p JOIN subject s ON s.name = p.subject
WHERE (m.pattern IS NULL OR m.pattern = p.id)
    AND (m.operator IS NULL OR m.operator = s.operator)
    AND (m.subject IS NULL OR p.subject LIKE m.subject_like OR p.subject LIKE 'system:serviceaccount:' || m.subject_like)
    AND (m.cause IS NULL OR m.cause = p.cause)
    AND (m.verb IS NULL OR m.verb = p.verb)
    AND (m.resource IS NULL OR m.resource IN (p.resource, p.resource || '/' || p.subresource))
    AND (m.namespace IS NULL OR (m.namespace = p.least_namespace AND m.namespace = p.greatest_namespace));

-- Each pattern with its owner, and its state at a time.
CREATE FUNCTION patterns_at(moment timestamptz) RETURNS TABLE (
    id bigint, subject text, cause text, verb text, api_group text, resource text, subresource text, path text, permission text,
    policy text, missing jsonb, scope text, count bigint, clusters integer, recurring_clusters integer, active_clusters integer,
    failing_clusters integer, first_seen timestamptz, last_seen timestamptz, least_namespace text, greatest_namespace text,
    subject_kind text, operator text, operator_source text, team text, runbook text, state text
) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT pattern.*, subject.kind, subject.operator, subject.operator_source, subject.team, subject.runbook,
        CASE WHEN pattern.id IN (SELECT muted.pattern FROM muted WHERE muted.until > moment AND cluster IS NULL AND selector IS NULL) THEN 'muted'
             WHEN triage.until <= moment THEN 'open' ELSE coalesce(triage.state, 'open') END
    FROM pattern JOIN subject ON subject.name = pattern.subject LEFT JOIN triage ON triage.pattern = pattern.id AND is_current;
END;

-- Why a pair is news. It lasts while the pair is active, whether or not it is muted.
CREATE TABLE finding (
    cluster   integer NOT NULL,
    pattern   bigint NOT NULL,
    kind      text NOT NULL,
    component text,
    version   text,
    PRIMARY KEY (cluster, pattern, kind)
);

CREATE TABLE alert (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- What it is one alert for.
    key         text NOT NULL,
    kind        text NOT NULL,
    labels      jsonb NOT NULL,
    summary     text NOT NULL,
    description text NOT NULL,
    runbook     text,
    clusters    text[] NOT NULL,
    patterns    bigint[] NOT NULL,
    -- All that have ever been in it, so that only a new one is told.
    told        bigint[] NOT NULL,
    started_at  timestamptz NOT NULL,
    resolved_at timestamptz
);
CREATE UNIQUE INDEX ON alert (md5(key)) WHERE resolved_at IS NULL;
CREATE INDEX ON alert (resolved_at);

-- One row. The replica that locks it evaluates.
CREATE TABLE evaluator (
    evaluated_at timestamptz,
    -- After a pause of denywatch itself, clusters get a while to be heard again.
    resumed_at   timestamptz
);
INSERT INTO evaluator DEFAULT VALUES;

-- A receiver is known by a hash of its URL, which may be a secret.
CREATE TABLE alertmanager (
    receiver     bigint PRIMARY KEY,
    due_at       timestamptz NOT NULL,
    delivered_at timestamptz NOT NULL
);

CREATE TABLE outbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    message_id uuid NOT NULL DEFAULT gen_random_uuid(),
    receiver   bigint NOT NULL,
    alert      bigint NOT NULL,
    body       text NOT NULL,
    attempts   integer NOT NULL DEFAULT 0,
    due_at     timestamptz NOT NULL,
    created_at timestamptz NOT NULL
);
CREATE INDEX ON outbox (receiver, alert, id);
