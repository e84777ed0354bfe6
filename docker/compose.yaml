# Weir with Postgres and Kafka, at http://127.0.0.1:7470:
#
#   POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose -f docker/compose.yaml up
#
# Keep that password: later starts need it. The admin's password is WEIR_ADMIN_PASSWORD, or else a random one in
# Weir's first log. A Kafka connection's brokers are `kafka:9092`; programs on this machine use `127.0.0.1:9094`.
name: weir

services:
  weir:
    build: {context: .., dockerfile: docker/Dockerfile}
    environment:
      WEIR_DATABASE_URL: postgres://weir:${POSTGRES_PASSWORD:?choose a password of letters and digits}@postgres/weir
      WEIR_ADMIN_PASSWORD:
      WEIR_TIMEZONE:
    ports: ["127.0.0.1:7470:7470"]
    volumes: ["weir:/var/lib/weir"]
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_started}
    # Time to stop every topology at a checkpoint.
    stop_grace_period: 1m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, weir]
      interval: 2s
      retries: 30
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://localhost:9093,OUTSIDE://:9094
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With one broker, the default of three replicas would leave groups and transactions unavailable.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9094:9094"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped

volumes:
  weir:
  postgres:
  kafka:
