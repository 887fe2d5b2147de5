{{- range $name, $w := include "firehose.workers" . | fromJson }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $w.metadata | nindent 2 }}
data: {{ toJson $w.settings }}
{{- with $w.destinations }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (print $name ".destinations")) $w.metadata | toYaml | nindent 2 }}
data: {{ dict "destinations.json" (toJson .) | toJson }}
{{- end }}
{{- with $w.firehose.files }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (print $name ".files")) $w.metadata | toYaml | nindent 2 }}
data: {{ toJson . }}
{{- end }}
{{- end }}
