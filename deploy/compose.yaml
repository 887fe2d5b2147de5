# A whole pipeline on one machine: curl -> ingest -> Kafka -> worker -> api. The api service logs what it receives.
#
#   docker compose -f deploy/compose.yaml up --build
#   curl localhost:8080 -d '{"number":1,"customer":"ann"}'
#   curl localhost:9464/status
name: firehose

x-firehose: &firehose
  build: ..
  read_only: true
  stop_grace_period: 35s
  volumes: [../internal/app/demo/order.proto:/etc/firehose/order.proto:ro]
  depends_on:
    topic: {condition: service_completed_successfully}

x-schema: &schema
  INPUT_SCHEMA_PROTO_PATH: /etc/firehose/order.proto
  INPUT_SCHEMA_PROTO_CLASS: shop.Order

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1

  # kafka-topics.sh retries until the broker is ready, so no health check is needed.
  topic:
    image: apache/kafka:4.1.0
    depends_on: [kafka]
    command: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic orders --partitions 4

  ingest:
    <<: *firehose
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *schema
      SOURCE_TYPE: http
      SINK_TYPE: kafka
      SINK_KAFKA_BROKERS: kafka:9092
      SINK_KAFKA_TOPIC: orders
      SINK_KAFKA_KEY: "{$$.customer}"
      SINK_KAFKA_DATA_FORMAT: proto

  worker:
    <<: *firehose
    ports: ["127.0.0.1:9464:9464"]
    environment:
      <<: *schema
      SOURCE_KAFKA_BROKERS: kafka:9092
      SOURCE_KAFKA_TOPIC: orders
      SOURCE_KAFKA_CONSUMER_GROUP_ID: orders-to-api
      SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET: earliest
      SINK_TYPE: http
      SINK_HTTP_SERVICE_URL: http://api:8080/orders/{$$.number}
      SINK_HTTP_DATA_FORMAT: message

  api:
    <<: *firehose
    environment:
      SOURCE_TYPE: http
      SOURCE_HTTP_METHODS: PUT
      SINK_TYPE: log
