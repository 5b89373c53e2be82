# The health of denywatch itself. It sends its own alerts about the fleet.
# Figures from the database are the same on every replica, so they are joined with max.
groups:
  - name: denywatch
    rules:
      - alert: DenywatchAbsent
        expr: absent(denywatch_database_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of denywatch is being scraped
          description: Check that it runs, and that Prometheus can reach /metrics.
      - alert: DenywatchDatabaseDown
        expr: denywatch_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot reach PostgreSQL'
          description: It counts nothing and sends no alerts until it can.
      - alert: DenywatchNotEvaluating
        expr: time() - max(denywatch_last_evaluation_timestamp_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: denywatch has stopped evaluating its alerts
          description: New failures go untold. See the logs of the replicas.
      - alert: DenywatchCommitsFailing
        expr: rate(denywatch_commit_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} keeps failing to write counts'
          description: Its log has the error from PostgreSQL.
      - alert: DenywatchDeliveriesFailing
        expr: sum(rate(denywatch_delivery_failures_total[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: denywatch keeps failing to deliver alerts
          description: An Alertmanager or a webhook is unreachable, or refuses them. The log says which.
      - alert: DenywatchInputsUnhealthy
        expr: max by (state) (denywatch_inputs{state=~"unreadable|behind|silent|unreachable"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Inputs that are {{ $labels.state }}: {{ $value }}'
          description: /api/v1/status says which.
      - alert: DenywatchRecordsLost
        expr: max by (input) (increase(denywatch_input_gaps_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Records of {{ $labels.input }} may never have been read'
          description: Counts may be too low. Check the retention of the topic, and whether it was re-created.
      - alert: DenywatchRecordsRejected
        expr: |
          max by (input) (rate(denywatch_input_records_total{outcome="rejected"}[10m]))
          / sum by (input) (max by (input, outcome) (rate(denywatch_input_records_total[10m]))) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Over 5% of the records of {{ $labels.input }} cannot be read'
          description: /api/v1/rejected has the reasons.
      - alert: DenywatchServerErrors
        expr: |
          sum(rate(denywatch_http_request_duration_seconds_count{status=~"5.."}[5m]))
          / sum(rate(denywatch_http_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to denywatch fail
          description: See the logs of the replicas.
