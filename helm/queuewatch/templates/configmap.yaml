{{- with .Values.config }}
{{- /* Helm reads an unquoted `off` as false. */}}
{{- range .queues }}{{ if eq (toString .alerts) "false" }}{{ $_ := set . "alerts" "off" }}{{ end }}{{ end }}
apiVersion: v1
kind: ConfigMap
{{ include "queuewatch.metadata" (dict "root" $) }}
data:
  queuewatch.yml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
