-- Lets the role denywatch_reader read the denywatch_* views of the current schema, and no table.
-- Run it once denywatch has started, and again after a release that adds a view.
DO $$
DECLARE
    names text;
BEGIN
    SELECT string_agg(format('%I.%I', schemaname, viewname), ', ') INTO names
    FROM pg_views WHERE schemaname = current_schema() AND starts_with(viewname, 'denywatch_');
    IF names IS NULL THEN
        RAISE 'the schema % has no denywatch views', current_schema()
            USING HINT = 'Start denywatch first, and use its database and search_path.';
    END IF;
    IF to_regrole('denywatch_reader') IS NULL THEN
        CREATE ROLE denywatch_reader NOLOGIN;
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO denywatch_reader', current_schema());
    EXECUTE format('GRANT SELECT ON %s TO denywatch_reader', names);
END
$$;
