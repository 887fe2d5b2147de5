{{/* This is Helm's usual naming rule, which Java Firehose's charts also use. The name must stay the same, because it is in the Deployment's selector, which cannot change. */}}
{{- define "firehose.fullname" -}}
{{- $chart := .Values.nameOverride | default .Chart.Name -}}
{{- $plain := contains $chart .Release.Name | ternary .Release.Name (print .Release.Name "-" $chart) -}}
{{- .Values.fullnameOverride | default $plain | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Returns the workers as JSON, keyed by full name. Each has its merged values, its `settings` as strings, and the fields that are derived from them, such as its ports. */}}
{{- define "firehose.workers" -}}
{{- $workers := dict -}}
{{- range $key, $own := .Values.workers | default (dict "" dict) -}}
  {{- $own = $own | default dict -}}
  {{- $w := mergeOverwrite (omit $.Values "workers" | deepCopy) (deepCopy $own) -}}
  {{- $name := $own.fullnameOverride | default (print (include "firehose.fullname" $) "-" $key | trimSuffix "-") -}}
  {{- if or (gt (len $name) 63) (hasKey $workers $name) -}}
    {{- fail (printf "workers.%s: the name %s is taken or over 63 characters; set this worker's fullnameOverride" $key $name) -}}
  {{- end -}}
  {{- include "firehose.refuseUnsupported" $w -}}
  {{- /* Helm removes a value that is written as null, or as a name with nothing after it. */ -}}
  {{- range list "labels" "podAnnotations" "secrets" }}{{ $_ := set $w . (get $w . | default dict) }}{{ end -}}
  {{- $_ := set $w "serviceAccountName" ($w.serviceAccountName | default $w.service_account) -}}

  {{- $settings := dict -}}
  {{- range $setting, $value := $w.firehose.config -}}
    {{- /* Values that are not strings are written as JSON, so that a large number does not get an exponent. */ -}}
    {{- if not (kindIs "invalid" $value) }}{{ $_ := set $settings $setting (kindIs "string" $value | ternary $value (toRawJson $value)) }}{{ end -}}
  {{- end -}}
  {{- range $setting, $_ := $w.secrets.files -}}
    {{- $_ := set $settings $setting (print "/var/run/secrets/firehose/" $setting) -}}
  {{- end -}}
  {{- $admin := get $settings "APPLICATION_ADMIN_ADDRESS" | trim | lower | default ":9464" -}}
  {{- if has $admin (list "off" "false") -}}
    {{- fail (printf "%s: the probes need APPLICATION_ADMIN_ADDRESS" $name) -}}
  {{- end -}}
  {{- $source := get $settings "SOURCE_TYPE" | trim | lower | default "kafka" -}}
  {{- $labels := merge (dict "app" $name) $w.labels (dict "app.kubernetes.io/name" $.Chart.Name "app.kubernetes.io/instance" $.Release.Name) -}}
  {{- range $label, $value := $labels }}{{ $_ := set $labels $label (kindIs "string" $value | ternary $value (toRawJson $value)) }}{{ end -}}
  {{- $_ := set $workers $name (mergeOverwrite $w (dict
      "settings" $settings
      "metadata" (dict "name" $name "namespace" $.Release.Namespace "labels" $labels)
      "listens" (eq $source "http")
      "scales" (and $w.keda.enabled (eq $source "kafka"))
      "adminPort" (splitList ":" $admin | last)
      "webhookPort" (get $settings "SOURCE_HTTP_ADDRESS" | trim | default ":8080" | splitList ":" | last))) -}}
{{- end -}}
{{- toJson $workers -}}
{{- end -}}
