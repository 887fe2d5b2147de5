{{- range $name, $w := include "firehose.workers" . | fromJson }}
{{- if $w.scales }}
{{- $threshold := int $w.keda.lagThreshold | toString }}
{{- $type := "kafka" }}
{{- $options := $w.keda }}
{{- $trigger := dict }}
{{- if ($w.keda.prometheus | default dict).serverAddress }}
  {{- $type = "prometheus" }}
  {{- $options = $w.keda.prometheus }}
  {{- $pods := printf "namespace=%q, app=%q" $.Release.Namespace $name }}
  {{- /* During a rebalance, two pods can report one partition. */}}
  {{- $lags := printf "max by (topic, partition) (firehose_partition_lag_without_parked{%s})" $pods }}
  {{- /* A pod without a partition does nothing, so the lag is limited to one threshold for each partition. */}}
  {{- $lag := printf "clamp_max(sum(%s), scalar(count(%s)) * %s)" $lags $lags $threshold }}
  {{- /* More pods do not help during an outage, so the lag counts only while records are being settled. */}}
  {{- $isMoving := printf "(sum(rate(firehose_records_finished_total{%s, outcome!=\"abandoned\"}[5m])) > bool 0)" $pods }}
  {{- /* Without ignoreNullValues=false, KEDA would read missing metrics as no lag, and remove pods. */}}
  {{- $trigger = merge (dict) ($options.metadata | default dict) (dict
      "serverAddress" $options.serverAddress
      "query" (print $lag " * " $isMoving)
      "threshold" $threshold
      "ignoreNullValues" "false") }}
{{- else }}
  {{- /* The trigger names no topic, because SOURCE_KAFKA_TOPIC is a pattern. KEDA then uses every topic for which the group has offsets. */}}
  {{- $trigger = merge (dict) $options.metadata (dict
      "bootstrapServers" (include "firehose.fullBrokerNames" (list $w $.Release.Namespace))
      "consumerGroup" (get $w.settings "SOURCE_KAFKA_CONSUMER_GROUP_ID" | trim)
      "lagThreshold" $threshold
      "excludePersistentLag" "true") }}
  {{- if or (not $trigger.bootstrapServers) (not $trigger.consumerGroup) (contains "${" (print $trigger.bootstrapServers $trigger.consumerGroup)) }}
    {{- fail (printf "%s: KEDA needs the brokers and the group as plain text, in firehose.config or as keda.metadata.bootstrapServers and consumerGroup" $name) }}
  {{- end }}
  {{- if regexMatch "(^|,)(localhost|127)[.:]" $trigger.bootstrapServers }}
    {{- fail (printf "%s: KEDA cannot reach a broker on the pod's localhost; set keda.metadata.bootstrapServers" $name) }}
  {{- end }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- toYaml $w.metadata | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ quote $name }}
  minReplicaCount: {{ int $w.keda.minReplicaCount }}
  maxReplicaCount: {{ int $w.keda.maxReplicaCount }}
  triggers:
    - type: {{ $type }}
      metadata: {{- toYaml $trigger | nindent 8 }}
      {{- with $options.authenticationRef }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
