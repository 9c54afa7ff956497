{{- if include "queuewatch.hasDashboards" . }}
{{- include "queuewatch.requireFiles" (list . "dashboards/*.json") }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $name := base $path | trimSuffix ".json" | trimPrefix "queuewatch-" }}
{{- $settings := pick $.Values.dashboards "namespace" "labels" "annotations" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "queuewatch.metadata" (merge (dict "root" $ "suffix" (printf "dashboard-%s" $name)) $settings) }}
data:
  # Grafana's sidecar names the file after this key, so several releases share one dashboard.
  queuewatch-{{ $name }}.json: {{ $.Files.Get $path | mustFromJson | toRawJson | quote }}
{{- end }}
{{- end }}
