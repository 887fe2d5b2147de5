# This deploys one worker without Helm. Set your image and the settings, then run `kubectl apply -f` on this file.
# It has no headless Service, so the commands status, pause, resume and skip act only on the pod in which they run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-firehose
spec:
  replicas: 2
  # An old pod stops only once a new one is ready.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: orders-firehose}
  template:
    metadata:
      labels: {app: orders-firehose}
    spec:
      # Keep this longer than APPLICATION_SHUTDOWN_TIMEOUT_MS.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: firehose
          image: firehose:0.1.0
          env:
            - {name: SOURCE_KAFKA_BROKERS, value: "kafka:9092"}
            - {name: SOURCE_KAFKA_TOPIC, value: orders}
            - {name: SOURCE_KAFKA_CONSUMER_GROUP_ID, value: orders-to-api}
            - {name: SINK_TYPE, value: http}
            - {name: SINK_HTTP_SERVICE_URL, value: "https://api.example.com/orders"}
          envFrom:
            - secretRef: {name: orders-firehose, optional: true}
          ports:
            - {name: admin, containerPort: 9464}
          # This makes `kubectl describe pod` show why a new worker is not ready. It never restarts the worker.
          startupProbe: {exec: {command: [/firehose, ready]}, timeoutSeconds: 10, periodSeconds: 3, failureThreshold: 10000000}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 6, periodSeconds: 20}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, timeoutSeconds: 3, periodSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
