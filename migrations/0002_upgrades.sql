-- Versions, and the upgrades that are derived from them.

CREATE TABLE sighting (
    cluster   integer NOT NULL,
    component text NOT NULL,
    owner     text NOT NULL,
    version   text NOT NULL,
    evidence  text NOT NULL,
    episodes  bytea NOT NULL,
    last_seen timestamptz NOT NULL,
    -- Seeing it again, later, cannot change the stints.
    is_settled boolean NOT NULL DEFAULT false,
    PRIMARY KEY (cluster, component, owner, version, evidence)
) WITH (fillfactor = 70);

-- Which version a component ran, from when. One that began with an upgrade has that upgrade's id.
CREATE TABLE stint (
    cluster      integer NOT NULL,
    component    text NOT NULL,
    version      text NOT NULL,
    from_version text,
    since        timestamptz NOT NULL,
    until        timestamptz,
    upgrade      bigint,
    namespace    text
);
CREATE INDEX ON stint (cluster, component);
CREATE INDEX ON stint (component, version);
CREATE INDEX ON stint (upgrade);
CREATE INDEX ON stint (since);

-- The OLM package of each account, as a cluster's inventory last gave it.
CREATE TABLE inventory (
    subject text NOT NULL,
    cluster integer NOT NULL,
    package text NOT NULL,
    PRIMARY KEY (subject, cluster)
);

-- Whether a stint is of the subject's own operator.
CREATE FUNCTION is_own(ran stint, account subject) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce((ran).component IN ((account).operator, (account).package)
    OR ((account).package IS NULL AND (account).operator_source <> 'builtin' AND (ran).namespace = split_part((account).name, ':', 3)), false);
