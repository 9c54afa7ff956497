{{- $kind := include "queuewatch.monitorKind" . }}
{{- if $kind }}
{{- $forPods := eq $kind "PodMonitor" }}
{{- $monitor := $forPods | ternary .Values.podMonitor .Values.serviceMonitor }}
{{- $web := .Values.webConfig }}
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
{{ include "queuewatch.metadata" (dict "root" . "labels" $monitor.additionalLabels "forStack" true) }}
spec:
  selector:
    matchLabels:
      {{- if .Values.sidecar.enabled }}
      {{- toYaml .Values.sidecar.podSelector | nindent 6 }}
      {{- else }}
      {{- include "queuewatch.selectorLabels" . | nindent 6 }}
      {{- end }}
  {{ $forPods | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: {{ .Values.sidecar.enabled | ternary "queuewatch" "metrics" }}
      path: /metrics
      interval: {{ $monitor.interval }}
      scrapeTimeout: {{ $monitor.scrapeTimeout }}
      {{- with $web.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ default (printf "%s.%s.svc" (include "queuewatch.fullname" $) (include "queuewatch.namespace" $)) $web.serverName | quote }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
        {{- with $web.clientTlsSecret }}
        cert:
          secret: {name: {{ quote . }}, key: tls.crt}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
      {{- with $web.basicAuthSecret }}
      basicAuth:
        username: {name: {{ quote . }}, key: username}
        password: {name: {{ quote . }}, key: password}
      {{- end }}
      relabelings:
        - action: replace
          targetLabel: queuewatch
          replacement: {{ include "queuewatch.id" . | quote }}
        {{- with $monitor.relabelings }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
