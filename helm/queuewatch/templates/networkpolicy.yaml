{{- if and .Values.networkPolicy.enabled (not .Values.sidecar.enabled) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "queuewatch.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "queuewatch.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: metrics
      from:
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [prometheus, prometheus-agent]
        {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
