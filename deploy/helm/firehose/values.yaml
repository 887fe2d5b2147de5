# If `workers` is empty, these values describe one worker. Otherwise they are the defaults for each worker.

# Maps each worker's name to the values that differ from the defaults. Maps are merged, and lists are replaced.
workers: {}

# A worker is named <release>-firehose, followed by its name in `workers`. Its pods are selected by `app: <that name>`.
nameOverride: ""
fullnameOverride: ""

# This is ignored for a worker that KEDA scales.
replicaCount: 1
labels: {}
podAnnotations: {}

firehose:
  image:
    # Build the project's Dockerfile, push the image to your registry, and put its name here.
    repository: firehose
    # The default is the chart's appVersion.
    tag: ""
    pullPolicy: IfNotPresent
  # The worker's settings. A map or a list is passed as JSON. Use null to remove a default.
  config: {}
  # Maps file names to their content, such as .proto files. The files are mounted in /etc/firehose.
  files: {}
  resources:
    requests:
      cpu: 50m
      memory: 96Mi
    limits:
      memory: 256Mi

# References to Secrets that already exist. The chart creates none.
secrets:
  # Names of Secrets. Each key in them becomes a setting.
  envFrom: []
  # Takes one setting from one key, as SETTING: {name: SECRET, key: KEY}. A changed Secret needs a restart.
  env: {}
  # Written like `env`, but the key is mounted as a file and the setting gets that file's path, so a changed
  # Secret needs no restart. Use it for settings that end in _FILE, for certificates and for key stores.
  files: {}

# A Service is created only for a worker with SOURCE_TYPE=http.
service:
  type: ClusterIP
  port: 80
  annotations: {}

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

podMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Scales Kafka workers by their consumer lag. Workers with another source use replicaCount.
keda:
  enabled: false
  minReplicaCount: 1
  maxReplicaCount: 10
  # The target lag for each pod. Keep it high, because one pod delivers thousands of records between two commits.
  lagThreshold: 10000
  # With serverAddress, KEDA reads the lag without parked records from Prometheus. Prefer this, because a stuck
  # key or destination distorts Kafka's own lag. The metrics need the labels namespace and app, which podMonitor adds.
  prometheus:
    # For example, http://prometheus-operated.monitoring:9090.
    serverAddress: ""
    # The name of a TriggerAuthentication, and extra metadata for the Prometheus trigger, such as authModes.
    authenticationRef: ""
    metadata: {}
  # Without prometheus.serverAddress, KEDA reads the lag from Kafka, and the next two values apply.
  # The name of a TriggerAuthentication, for brokers with SASL or TLS.
  authenticationRef: ""
  # Extra metadata for the Kafka trigger, such as sasl and tls.
  metadata: {}

imagePullSecrets: []
serviceAccountName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
# A file DLQ needs a volume, because the root file system is read-only.
volumes: []
volumeMounts: []
# Extra containers, such as a StatsD agent.
sidecars: []
