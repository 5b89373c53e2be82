# The whole stack, for trying it on one machine. Nothing asks for a sign-in, and only loopback ports are published.
services:
  denywatch:
    build: .
    command: [serve, --allow-anonymous, --config, /etc/denywatch/denywatch.toml]
    environment:
      DATABASE_URL: postgres://denywatch:denywatch@postgres/denywatch
    volumes: ["./deploy/compose/denywatch.toml:/etc/denywatch/denywatch.toml:ro"]
    ports: ["127.0.0.1:8403:8403"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 15s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_started}

  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: denywatch, POSTGRES_PASSWORD: denywatch}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, denywatch]
      interval: 2s
      retries: 30

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: ["./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    ports: ["127.0.0.1:9093:9093"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  # Makes Grafana's read-only role, and exits. It fails, and so runs again, until denywatch has made its views.
  reader:
    image: postgres:17
    command: [psql, -v, ON_ERROR_STOP=1, -f, /sql/reader.sql, -f, /sql/grafana.sql]
    environment:
      PGHOST: postgres
      PGUSER: denywatch
      PGPASSWORD: denywatch
      DENYWATCH_GRAFANA_PASSWORD: &grafana-password grafana
    volumes:
      - ./dashboards/reader.sql:/sql/reader.sql:ro
      - ./deploy/compose/grafana.sql:/sql/grafana.sql:ro
    restart: on-failure
    depends_on: [denywatch]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      DENYWATCH_GRAFANA_PASSWORD: *grafana-password
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./dashboards/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./dashboards/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards/grafana/fleet.json:/var/lib/grafana/dashboards/denywatch/fleet.json:ro
      - ./dashboards/grafana/collector.json:/var/lib/grafana/dashboards/denywatch/collector.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [reader, prometheus]

volumes:
  kafka:
  postgres:
  prometheus:
