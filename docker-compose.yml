# denywatch with Kafka and PostgreSQL, for trying it on one machine. Only loopback ports are published.
services:
  denywatch:
    build: .
    command: [serve, --listen, "0.0.0.0:8403", --kafka-brokers, "kafka:19092", --kafka-topic, "^audit.*"]
    environment:
      DATABASE_URL: postgres://denywatch:denywatch@postgres/denywatch
    ports: ["127.0.0.1:8403:8403"]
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
    ports: ["127.0.0.1:9092:9092"]

volumes:
  postgres:
