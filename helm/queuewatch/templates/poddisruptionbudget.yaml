{{- if and .Values.podDisruptionBudget (not .Values.sidecar.enabled) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "queuewatch.metadata" (dict "root" .) }}
spec:
  selector:
    matchLabels:
      {{- include "queuewatch.selectorLabels" . | nindent 6 }}
  {{- toYaml .Values.podDisruptionBudget | nindent 2 }}
{{- end }}
