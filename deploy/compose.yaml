# One broker and one processor, published on this machine's loopback only.
#
#   docker compose -f deploy/compose.yaml run --rm token    # prints an operator's token
#   docker compose -f deploy/compose.yaml up
#
# The console is at http://127.0.0.1:8787, and the token is its password.
name: doomstop

x-doomstop: &doomstop
  build: {context: .., dockerfile: deploy/Dockerfile}
  volumes:
    - state:/data
    - ./policies:/policies:ro

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 10s
      timeout: 10s
      retries: 12

  processor:
    <<: *doomstop
    command: [run, --brokers, "kafka:19092", --data-dir, /data, --http, "0.0.0.0:8787", --tokens, /data/tokens.yaml, --policy, /policies/shadow.yaml]
    ports: ["127.0.0.1:8787:8787"]
    depends_on:
      kafka: {condition: service_healthy}
    restart: unless-stopped

  token:
    <<: *doomstop
    command: [token, --tokens, /data/tokens.yaml, --operator]
    profiles: [setup]

volumes:
  kafka: {}
  state: {}
