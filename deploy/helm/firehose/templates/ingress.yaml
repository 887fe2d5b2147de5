{{- range $name, $w := include "firehose.workers" . | fromJson }}
{{- if and $w.listens $w.ingress.enabled }}
{{- if not $w.ingress.hosts }}{{ fail (printf "%s: an Ingress needs ingress.hosts" $name) }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- merge (dict "annotations" ($w.ingress.annotations | default dict)) $w.metadata | toYaml | nindent 2 }}
spec:
  {{- with $w.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $w.ingress.tlsSecretName }}
  tls:
    - {secretName: {{ quote . }}, hosts: {{ toJson $w.ingress.hosts }}}
  {{- end }}
  rules:
    {{- range $w.ingress.hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: {{ $w.ingress.path | default "/" | quote }}
            pathType: Prefix
            backend:
              service: {name: {{ quote $name }}, port: {name: webhook}}
    {{- end }}
{{- end }}
{{- end }}
