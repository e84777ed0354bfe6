# Two Weir nodes, at http://127.0.0.1:7470 and :7471, with Postgres, Kafka and a Flink cluster:
#
#   POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose -f docker/compose.flink.yaml up
#
# Keep that password: later starts need it. A Kafka connection's brokers are `kafka:9092`, and the Flink connection is
#
#   {"type": "flink", "url": "http://gateway:8083", "job_manager": "http://jobmanager:8081"}
#
# Flink has no login, and runs any code that it is sent, so none of its ports is published.
name: weir-cluster

x-weir: &weir
  extends: {file: compose.yaml, service: weir}
  environment:
    WEIR_CHECKPOINT_DIR: /mnt/checkpoints
  depends_on:
    folders: {condition: service_completed_successfully}

x-flink: &flink
  build: {context: ., dockerfile: flink.Dockerfile}
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      rest.address: jobmanager
      sql-gateway.endpoint.rest.address: 0.0.0.0
      taskmanager.numberOfTaskSlots: 4
      execution.checkpointing.dir: file:///mnt/flink/checkpoints
      execution.checkpointing.savepoint-dir: file:///mnt/flink/savepoints
      execution.checkpointing.num-retained: 30
      metrics.fetcher.update-interval: 1s
      web.timeout: 30000
  volumes: ["flink:/mnt/flink"]
  depends_on:
    folders: {condition: service_completed_successfully}
  restart: unless-stopped

services:
  weir-1:
    <<: *weir
    volumes: ["weir-1:/var/lib/weir", "checkpoints:/mnt/checkpoints"]

  weir-2:
    <<: *weir
    ports: !override ["127.0.0.1:7471:7470"]
    volumes: ["weir-2:/var/lib/weir", "checkpoints:/mnt/checkpoints"]

  postgres:
    extends: {file: compose.yaml, service: postgres}

  kafka:
    extends: {file: compose.yaml, service: kafka}

  jobmanager:
    <<: *flink
    command: jobmanager

  taskmanager:
    <<: *flink
    command: taskmanager
    deploy: {replicas: 2}

  gateway:
    <<: *flink
    command: bin/sql-gateway.sh start-foreground

  # A new volume belongs to root, and neither Weir nor Flink runs as root.
  folders:
    image: debian:bookworm-slim
    command: sh -c "chown 10001 /mnt/checkpoints && chown 9999 /mnt/flink"
    volumes: ["checkpoints:/mnt/checkpoints", "flink:/mnt/flink"]

volumes:
  weir-1:
  weir-2:
  checkpoints:
  flink:
  postgres:
  kafka:
