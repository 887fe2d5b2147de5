{{- range $name, $w := include "firehose.workers" . | fromJson }}
---
# The commands status, pause, resume and skip find the worker's pods by this name. It includes the pods that are not ready, because those are the ones to inspect.
apiVersion: v1
kind: Service
metadata: {{- merge (dict "name" $w.headlessName) $w.metadata | toYaml | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: {{ quote $name }}
  ports:
    - {name: admin, port: {{ atoi $w.adminPort }}, targetPort: admin, appProtocol: http}
{{- if $w.listens }}
---
apiVersion: v1
kind: Service
metadata: {{- merge (dict "annotations" $w.service.annotations) $w.metadata | toYaml | nindent 2 }}
spec:
  type: {{ $w.service.type }}
  selector:
    app: {{ quote $name }}
  ports:
    - {name: webhook, port: {{ int $w.service.port }}, targetPort: webhook}
{{- end }}
{{- end }}
