-- Grafana's login, for psql 15 or later. Run it after reader.sql. It can be run again.
\getenv password DENYWATCH_GRAFANA_PASSWORD
SELECT 'CREATE ROLE denywatch_grafana LOGIN IN ROLE denywatch_reader' WHERE to_regrole('denywatch_grafana') IS NULL \gexec
ALTER ROLE denywatch_grafana PASSWORD :'password';
