apiVersion: 1
datasources:
  - name: denywatch PostgreSQL
    uid: denywatch-postgres
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: denywatch_grafana # a member of denywatch_reader
    jsonData:
      database: denywatch
      sslmode: disable # use verify-full beyond one machine
      maxOpenConns: 4
    secureJsonData:
      password: $DENYWATCH_GRAFANA_PASSWORD
  - name: denywatch Prometheus
    uid: denywatch-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
