{{- range $name, $w := include "firehose.workers" . | fromJson }}
{{- if $w.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml $w.metadata | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $w.podDisruptionBudget.maxUnavailable }}
  # A worker is not ready while its broker is unreachable. That must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: {{ quote $name }}
{{- end }}
{{- end }}
