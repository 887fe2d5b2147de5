{{/* Refuses a worker's values that this chart would ignore, because the user might not notice. An empty value asks for nothing, and Java Firehose's charts have many of those as defaults, so it is accepted under any name. */}}
{{- define "firehose.refuseUnsupported" -}}
{{- $instead := dict
    "envSecrets" "secrets.env"
    "secretConfig" "secrets.env"
    "mountSecrets" "secrets.files"
    "secretsAsVolumes" "secrets.files"
    "kafka_security" "secrets.files and secrets.env"
    "nodeAffinityMatchExpressions" "affinity"
    "firehose.volumeMounts" "volumeMounts" -}}
{{- $others := omit .
    "nameOverride" "fullnameOverride" "replicaCount" "labels" "podAnnotations" "firehose" "secrets" "service" "podDisruptionBudget" "podMonitor" "keda"
    "imagePullSecrets" "serviceAccountName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "volumes" "volumeMounts" "sidecars"
    "enabled" "strategy" "ingress" "priorityClassName" "podSecurityContext" "initContainers"
    "global" "init-firehose" "service_account" "telegraf" "autoscaler" -}}
{{- range $name, $value := omit .firehose "image" "config" "files" "destinations" "resources" "args" -}}
  {{- $_ := set $others (print "firehose." $name) $value -}}
{{- end -}}
{{- range $name, $value := $others -}}
  {{- $leaves := include "firehose.leaves" (list $value) -}}
  {{- if not (hasKey $instead $name) -}}
    {{- /* false counts here: in a misspelt `keda: {enabled: false}`, it asks for something. */ -}}
    {{- if $leaves }}{{ fail (printf "%s is not a value of this chart; values.yaml lists them" $name) }}{{ end -}}
  {{- else if replace "false" "" $leaves -}}
    {{- fail (printf "%s is not supported; use %s" $name (get $instead $name)) -}}
  {{- end -}}
{{- end -}}
{{- if (.telegraf | default dict).enabled }}{{ fail "telegraf is not supported; use sidecars, or podMonitor" }}{{ end -}}
{{- if (.autoscaler | default dict).enabled }}{{ fail "autoscaler is not supported; use keda" }}{{ end -}}
{{- end -}}

{{/* Prints the strings, numbers and booleans in a list or a map, at any depth. */}}
{{- define "firehose.leaves" -}}
{{- range . -}}
  {{- if or (kindIs "map" .) (kindIs "slice" .) }}{{ include "firehose.leaves" . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end -}}
{{- end -}}
{{- end -}}
