apiVersion: 1
providers:
  - name: denywatch
    folder: denywatch
    type: file
    options:
      path: /var/lib/grafana/dashboards/denywatch # holds fleet.json and collector.json
