# Values that the versions of Java Firehose's charts leave empty or disabled by default.
firehose:
  config:
    SOURCE_KAFKA_BROKERS: kafka:9092
    SOURCE_KAFKA_TOPIC: orders
    SOURCE_KAFKA_CONSUMER_GROUP_ID: orders-to-api
    SINK_TYPE: log
  volumeMounts: []
tolerations: []
nodeAffinityMatchExpressions:
  requiredDuringSchedulingIgnoredDuringExecution: []
  preferredDuringSchedulingIgnoredDuringExecution: []
init-firehose:
  enabled: false
  image: {repository: busybox}
telegraf:
  enabled: false
  image: {repository: telegraf}
autoscaler:
  enabled: false
  type: keda
envSecrets: {}
mountSecrets: []
secrets: {}
secretsAsVolumes: []
secretConfig: {}
kafka_security: {}
service_account: ""
