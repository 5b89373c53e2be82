-- What was read, and what was counted. Every column merges in any order, or is derived from those that do.
-- A `bytea` of spans is a list of first and last times, each as big-endian microseconds.

CREATE TABLE input (
    name             text PRIMARY KEY,
    kind             text NOT NULL,
    denials_only     boolean NOT NULL DEFAULT false,
    events           bigint NOT NULL DEFAULT 0,
    log_lines        bigint NOT NULL DEFAULT 0,
    denials          bigint NOT NULL DEFAULT 0,
    duplicates       bigint NOT NULL DEFAULT 0,
    skipped          bigint NOT NULL DEFAULT 0,
    rejected         bigint NOT NULL DEFAULT 0,
    future_times     bigint NOT NULL DEFAULT 0,
    formats          text[] NOT NULL DEFAULT '{}',
    created_at       timestamptz NOT NULL,
    last_record_at   timestamptz,
    -- Since when it has brought only what cannot be used.
    unreadable_since timestamptz,
    -- When a consumer was last set to read it, and what then stood in its way.
    wanted_at        timestamptz,
    error            text
);

CREATE TABLE kafka_offset (
    kafka_cluster    text NOT NULL,
    group_id         text NOT NULL,
    topic            text NOT NULL,
    partition        integer NOT NULL,
    next_offset      bigint NOT NULL,
    -- Of the record before `next_offset`. It differs there once the topic has been re-created.
    record_timestamp bigint,
    lag              bigint,
    checked_at       timestamptz,
    caught_up_at     timestamptz,
    PRIMARY KEY (kafka_cluster, group_id, topic, partition)
);

-- Records that were never read, or may not have been.
CREATE TABLE gap (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    input     text NOT NULL,
    partition integer NOT NULL,
    reason    text NOT NULL,
    from_offset bigint NOT NULL,
    to_offset bigint NOT NULL,
    at        timestamptz NOT NULL
);

CREATE TABLE rejected (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    input    text NOT NULL,
    position text NOT NULL,
    reason   text NOT NULL,
    at       timestamptz NOT NULL
);
CREATE INDEX ON rejected (input, id);

-- A writer locks a cluster's row before it touches anything else of that cluster.
CREATE TABLE cluster (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text NOT NULL UNIQUE,
    display_name text,
    labels       jsonb NOT NULL DEFAULT '{}',
    name_source  text NOT NULL DEFAULT 'default',
    input        text,
    shown        integer NOT NULL DEFAULT 0,
    heard        bytea NOT NULL DEFAULT '',
    first_heard  timestamptz,
    last_heard   timestamptz,
    restarts     bytea NOT NULL DEFAULT '',
    -- No pattern of the cluster can stop being active before it is heard at this time.
    review_at    timestamptz,
    heartbeat_at timestamptz,
    retired_at   timestamptz,
    written_at   timestamptz NOT NULL
) WITH (fillfactor = 50);

-- The identities of counted denials: 64-bit hashes, packed, by the ten seconds of their time.
CREATE TABLE seen (
    slot       bigint NOT NULL,
    cluster    integer NOT NULL,
    hashes     bytea NOT NULL,
    written_at timestamptz NOT NULL
);
ALTER TABLE seen ALTER hashes SET STORAGE EXTERNAL;
CREATE INDEX ON seen (slot, cluster);

-- Refused watches of the control plane, from which restarts are found.
CREATE TABLE restart_sign (
    cluster    integer NOT NULL,
    second     timestamptz NOT NULL,
    count      bigint NOT NULL,
    written_at timestamptz NOT NULL,
    PRIMARY KEY (cluster, second)
);

-- The name is empty for log lines that give none. The last five columns are derived from rules and inventories.
CREATE TABLE subject (
    name            text PRIMARY KEY,
    kind            text NOT NULL,
    workload        text,
    package         text,
    operator        text,
    operator_source text,
    team            text,
    runbook         text
);
CREATE INDEX ON subject (operator);

CREATE TABLE pattern (
    id                 bigint PRIMARY KEY,
    subject            text NOT NULL,
    cause              text NOT NULL,
    verb               text,
    api_group          text,
    resource           text,
    subresource        text,
    path               text,
    permission         text,
    policy             text,
    missing            jsonb,
    scope              text NOT NULL,
    -- The totals of its pairs.
    count              bigint NOT NULL DEFAULT 0,
    clusters           integer NOT NULL DEFAULT 0,
    recurring_clusters integer NOT NULL DEFAULT 0,
    active_clusters    integer NOT NULL DEFAULT 0,
    failing_clusters   integer NOT NULL DEFAULT 0,
    first_seen         timestamptz,
    last_seen          timestamptz,
    least_namespace    text COLLATE "C",
    greatest_namespace text COLLATE "C"
) WITH (fillfactor = 70);
CREATE INDEX ON pattern (subject);

-- One pattern on one cluster.
CREATE TABLE pair (
    cluster    integer NOT NULL,
    pattern    bigint NOT NULL,
    count      bigint NOT NULL,
    first_seen timestamptz NOT NULL,
    last_seen  timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    -- When it first became recurring, when that run of denials began, and when its latest run became recurring.
    recurring_at     timestamptz,
    recurring_from   timestamptz,
    run_recurring_at timestamptz,
    recurring  boolean GENERATED ALWAYS AS (recurring_at IS NOT NULL) STORED,
    active     boolean NOT NULL,
    -- The time of its recent sample.
    sampled    timestamptz NOT NULL,
    -- The newest spans of its days.
    recent     bytea NOT NULL,
    namespaces jsonb NOT NULL,
    detail     text NOT NULL,
    PRIMARY KEY (cluster, pattern)
) WITH (fillfactor = 70);
CREATE INDEX ON pair (pattern);

-- `upto[h]` is the count of the day's first h hours, so any run of hours is one subtraction.
CREATE TABLE pair_day (
    cluster    integer NOT NULL,
    pattern    bigint NOT NULL,
    day        timestamptz NOT NULL,
    count      bigint NOT NULL,
    first_seen timestamptz NOT NULL,
    last_seen  timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    upto       bigint[] NOT NULL,
    times      bytea NOT NULL,
    namespaces jsonb NOT NULL,
    PRIMARY KEY (cluster, pattern, day)
) WITH (fillfactor = 85);
CREATE INDEX ON pair_day (day);

-- The sums of `pair_day` over the fleet, and over each cluster's patterns.
CREATE TABLE pattern_day (
    pattern bigint NOT NULL,
    day     timestamptz NOT NULL,
    count   bigint NOT NULL,
    upto    bigint[] NOT NULL,
    PRIMARY KEY (pattern, day)
) WITH (fillfactor = 85);
CREATE INDEX ON pattern_day (day);

CREATE TABLE cluster_day (
    cluster integer NOT NULL,
    day     timestamptz NOT NULL,
    count   bigint NOT NULL,
    upto    bigint[] NOT NULL,
    PRIMARY KEY (cluster, day)
) WITH (fillfactor = 85);
CREATE INDEX ON cluster_day (day);

-- A pair's first denial, and the first of its latest hour.
CREATE TABLE sample (
    pattern   bigint NOT NULL,
    cluster   integer NOT NULL,
    is_recent boolean NOT NULL,
    time      timestamptz NOT NULL,
    audit_id  text COLLATE "C" NOT NULL,
    denial    text NOT NULL,
    PRIMARY KEY (pattern, cluster, is_recent)
);

-- What processes must agree on, such as the operator rules.
CREATE TABLE setting (
    name  text PRIMARY KEY,
    value jsonb NOT NULL
);
