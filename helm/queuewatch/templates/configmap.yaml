{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
{{ include "queuewatch.metadata" (dict "root" $) }}
data:
  queuewatch.yml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
