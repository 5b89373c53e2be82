# promtool test rules rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: denywatch_database_up{instance="a"}
        values: 1x9 stale
      - series: denywatch_database_up{instance="b"}
        values: 1x19 stale
    alert_rule_test:
      - {alertname: DenywatchAbsent, eval_time: 19m, exp_alerts: []}
      - alertname: DenywatchAbsent
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of denywatch is being scraped
              description: Check that it runs, and that Prometheus can reach /metrics.
  - interval: 1m
    input_series:
      - series: denywatch_database_up{instance="a"}
        values: 1x9 0x20
      - series: denywatch_database_up{instance="b"}
        values: 1x30
    alert_rule_test:
      - {alertname: DenywatchDatabaseDown, eval_time: 11m, exp_alerts: []}
      - alertname: DenywatchDatabaseDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, instance: 'a'}
            exp_annotations:
              summary: a cannot reach PostgreSQL
              description: It counts nothing and sends no alerts until it can.
  - interval: 1m
    input_series:
      - series: denywatch_last_evaluation_timestamp_seconds{instance="a"}
        values: 0+60x10 600x20
    alert_rule_test:
      - {alertname: DenywatchNotEvaluating, eval_time: 15m, exp_alerts: []}
      - alertname: DenywatchNotEvaluating
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: denywatch has stopped evaluating its alerts
              description: New failures go untold. See the logs of the replicas.
  - interval: 1m
    input_series:
      - series: denywatch_commit_failures_total{instance="a"}
        values: 0x19 1+1x20
      - series: denywatch_commit_failures_total{instance="b"}
        values: 0 1x40
    alert_rule_test:
      - {alertname: DenywatchCommitsFailing, eval_time: 12m, exp_alerts: []}
      - alertname: DenywatchCommitsFailing
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: critical, instance: 'a'}
            exp_annotations:
              summary: a keeps failing to write counts
              description: Its log has the error from PostgreSQL.
  - interval: 1m
    input_series:
      - series: denywatch_delivery_failures_total{instance="a"}
        values: 0 1x18 2+1x20
    alert_rule_test:
      - {alertname: DenywatchDeliveriesFailing, eval_time: 17m, exp_alerts: []}
      - alertname: DenywatchDeliveriesFailing
        eval_time: 37m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: denywatch keeps failing to deliver alerts
              description: An Alertmanager or a webhook is unreachable, or refuses them. The log says which.
  - interval: 1m
    input_series:
      - series: denywatch_inputs{instance="a",state="behind"}
        values: 2x20
      - series: denywatch_inputs{instance="b",state="behind"}
        values: 2x20
      - series: denywatch_inputs{instance="a",state="waiting"}
        values: 1x20
    alert_rule_test:
      - {alertname: DenywatchInputsUnhealthy, eval_time: 14m, exp_alerts: []}
      - alertname: DenywatchInputsUnhealthy
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, state: 'behind'}
            exp_annotations:
              summary: 'Inputs that are behind: 2'
              description: /api/v1/status says which.
  - interval: 1m
    input_series:
      - series: denywatch_input_gaps_total{instance="a",input="kafka:audit"}
        values: 3x9 4x10
      - series: denywatch_input_gaps_total{instance="b",input="kafka:audit"}
        values: 3x9 4x10
    alert_rule_test:
      - {alertname: DenywatchRecordsLost, eval_time: 9m, exp_alerts: []}
      - alertname: DenywatchRecordsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, input: 'kafka:audit'}
            exp_annotations:
              summary: Records of kafka:audit may never have been read
              description: Counts may be too low. Check the retention of the topic, and whether it was re-created.
  - interval: 1m
    input_series:
      - series: denywatch_input_records_total{instance="a",input="kafka:audit",outcome="event"}
        values: 0+92x20
      - series: denywatch_input_records_total{instance="a",input="kafka:audit",outcome="rejected"}
        values: 0+8x20
      - series: denywatch_input_records_total{instance="a",input="http",outcome="event"}
        values: 0+97x20
      - series: denywatch_input_records_total{instance="a",input="http",outcome="rejected"}
        values: 0+3x20
      - series: denywatch_input_records_total{instance="b",input="kafka:audit",outcome="event"}
        values: 0+92x20
      - series: denywatch_input_records_total{instance="b",input="kafka:audit",outcome="rejected"}
        values: 0+8x20
      - series: denywatch_input_records_total{instance="b",input="http",outcome="event"}
        values: 0+97x20
      - series: denywatch_input_records_total{instance="b",input="http",outcome="rejected"}
        values: 0+3x20
    alert_rule_test:
      - {alertname: DenywatchRecordsRejected, eval_time: 14m, exp_alerts: []}
      - alertname: DenywatchRecordsRejected
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, input: 'kafka:audit'}
            exp_annotations:
              summary: Over 5% of the records of kafka:audit cannot be read
              description: /api/v1/rejected has the reasons.
  - interval: 1m
    input_series:
      - series: denywatch_http_request_duration_seconds_count{route="/",status="200"}
        values: 0+90x40
      - series: denywatch_http_request_duration_seconds_count{route="/",status="404"}
        values: 0+20x40
      - series: denywatch_http_request_duration_seconds_count{route="/",status="500"}
        values: 0x19 20+20x20
    alert_rule_test:
      - {alertname: DenywatchServerErrors, eval_time: 19m, exp_alerts: []}
      - alertname: DenywatchServerErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 5% of the requests to denywatch fail
              description: See the logs of the replicas.
