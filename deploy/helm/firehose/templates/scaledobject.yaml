{{- range $name, $w := include "firehose.workers" . | fromJson }}
{{- if $w.scales }}
{{- /* The trigger names no topic, because SOURCE_KAFKA_TOPIC is a pattern. KEDA then uses every topic for which the group has offsets. */}}
{{- $trigger := merge (dict) $w.keda.metadata (dict
    "bootstrapServers" (get $w.settings "SOURCE_KAFKA_BROKERS" | nospace)
    "consumerGroup" (get $w.settings "SOURCE_KAFKA_CONSUMER_GROUP_ID" | trim)
    "lagThreshold" (int $w.keda.lagThreshold | toString)
    "excludePersistentLag" "true") }}
{{- if or (not $trigger.bootstrapServers) (not $trigger.consumerGroup) (contains "${" (print $trigger.bootstrapServers $trigger.consumerGroup)) }}
{{- fail (printf "%s: KEDA needs the brokers and the group as plain text, in firehose.config or as keda.metadata.bootstrapServers and consumerGroup" $name) }}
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
    - type: kafka
      metadata: {{- toYaml $trigger | nindent 8 }}
      {{- with $w.keda.authenticationRef }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
