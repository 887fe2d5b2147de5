# One worker, with values in the format of Java Firehose's charts.
replicaCount: 3
labels: {team: shop, tier: 1}
firehose:
  image: {repository: registry.example.com/firehose, tag: "0.1.0", pullPolicy: Always}
  args: [java, -cp, "bin/*", com.gotocompany.firehose.launch.Main]
  config:
    SOURCE_KAFKA_BROKERS: kafka:9092
    SOURCE_KAFKA_TOPIC: orders
    SOURCE_KAFKA_CONSUMER_GROUP_ID: orders-to-api
    SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET: earliest
    SINK_TYPE: http
    SINK_HTTP_SERVICE_URL: https://api.example.com/orders
    JAVA_TOOL_OPTIONS: -Xmx400m
  resources:
    limits: {cpu: 200m, memory: 512Mi}
init-firehose: {enabled: false}
telegraf: {enabled: false}
envSecrets: {}
