{{- if not .Values.sidecar.enabled }}
{{- $sharded := gt (int .Values.shards) 1 }}
apiVersion: apps/v1
kind: {{ $sharded | ternary "StatefulSet" "Deployment" }}
{{ include "queuewatch.metadata" (dict "root" .) }}
spec:
  {{- if $sharded }}
  replicas: {{ int .Values.shards }}
  serviceName: {{ include "queuewatch.fullname" . | quote }}
  # Shards do not depend on each other, so one that cannot start must not hold up the rest.
  podManagementPolicy: Parallel
  {{- else }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "queuewatch.selectorLabels" . | nindent 6 }}
  template:
    {{- include "queuewatch.pod" . | nindent 4 }}
{{- end }}
