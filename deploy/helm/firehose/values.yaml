# If `workers` is empty, these values describe one worker. Otherwise they are the defaults for each worker.

# Maps each worker's name to the values that differ from the defaults. Maps are merged, and lists are replaced.
workers: {}

# A worker that is not enabled has no resources at all.
enabled: true

# A worker is named <release>-firehose, followed by its name in `workers`. Its pods are selected by `app: <that name>`.
nameOverride: ""
fullnameOverride: ""

# This is ignored for a worker that KEDA scales.
replicaCount: 1
# The Deployment's update strategy. By default, one new pod starts at a time, and an old one stops only once the new one is ready.
# Use `type: Recreate` for a poll or file worker, so that two pods never read its source at once.
strategy: {}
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
  # The content of SINK_HTTP_DESTINATIONS_FILE, as NAME: {url: URL}. A change needs no restart. It is stored in a
  # ConfigMap, so a file with signing secrets or credentials belongs in secrets.files instead.
  destinations: {}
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
  # The token that turns pause, resume and skip on, as {name: SECRET, key: KEY}. A changed Secret needs no restart.
  adminToken: {}

# The webhook's Service, for a worker with SOURCE_TYPE=http. Every worker also has a headless one for its admin port.
service:
  type: ClusterIP
  port: 80
  annotations: {}

# An Ingress is created only for a worker with SOURCE_TYPE=http. It leads to the webhook, and never to the admin port.
ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: []
  # A prefix of the paths that go to this worker. It is not removed from them.
  path: /
  # The Secret with the hosts' certificate.
  tlsSecretName: ""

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
  # Without prometheus.serverAddress, KEDA reads the lag from Kafka, and the next three values apply.
  # KEDA runs in another namespace, so a broker's name without a dot becomes NAME.NAMESPACE.svc.<clusterDomain>.
  clusterDomain: cluster.local
  # The name of a TriggerAuthentication, for brokers with SASL or TLS.
  authenticationRef: ""
  # Extra metadata for the Kafka trigger, such as sasl and tls.
  metadata: {}

imagePullSecrets: []
serviceAccountName: ""
priorityClassName: ""
# Changes to the pod's security context. The chart sets runAsNonRoot, runAsUser, runAsGroup, fsGroup and seccompProfile. Use null to remove one.
podSecurityContext: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
# A file DLQ needs a volume, because the root file system is read-only.
volumes: []
volumeMounts: []
# Containers that run before the worker, such as one that fetches a schema into a volume.
initContainers: []
# Extra containers, such as a StatsD agent.
sidecars: []
