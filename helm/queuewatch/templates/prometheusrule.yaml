{{- if include "queuewatch.hasRules" . }}
{{- include "queuewatch.requireFiles" (list . "alerts/*.rules.yml") }}
{{- $settings := .Values.prometheusRule }}
{{- $namespace := include "queuewatch.namespace" . }}

{{- $groups := list }}
{{- range $path, $_ := .Files.Glob ($settings.errorBudget | ternary "alerts/*.{rules,optional}.yml" "alerts/*.rules.yml") }}
  {{- $groups = concat $groups ($.Files.Get $path | fromYaml).groups }}
{{- end }}
{{- if .Values.testAlert.enabled }}
  {{- $groups = append $groups (include "queuewatch.testGroup" . | fromYaml) }}
{{- end }}

{{- $names := list }}
{{- range $group := $groups }}
  {{- $kept := list }}
  {{- range $rule := $group.rules }}
    {{- include "queuewatch.restrictRule" (list $ $rule) }}
    {{- $wanted := true }}
    {{- with $rule.alert }}
      {{- $names = append $names . }}
      {{- $change := get (default dict $settings.alerts) . | default dict }}
      {{- $vanished := eq . "QueuewatchExporterGone" }}
      {{- /* An application that is scaled to zero takes its sidecars with it. */}}
      {{- $wanted = dig "enabled" (not (and $vanished $.Values.sidecar.enabled)) $change }}
      {{- /* With no target there is no namespace label, and the operator routes by that. */}}
      {{- if $vanished }}{{ $_ := set $rule.labels "namespace" $namespace }}{{ end }}
      {{- $_ := set $rule "labels" (merge dict (default dict $change.labels) (default dict $settings.alertLabels) $rule.labels) }}
      {{- if and $settings.runbookBaseUrl $rule.annotations.runbook_url }}
        {{- $base := printf "%s/" (trimSuffix "/" $settings.runbookBaseUrl) }}
        {{- $_ := set $rule.annotations "runbook_url" (replace "docs/runbooks/" $base $rule.annotations.runbook_url) }}
      {{- end }}
    {{- end }}
    {{- if $wanted }}{{ $kept = append $kept $rule }}{{ end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}

{{- range $name, $_ := $settings.alerts }}
  {{- if not (has $name $names) }}
    {{- fail (printf "prometheusRule.alerts: there is no alert %q. There are: %s" $name (sortAlpha $names | join ", ")) }}
  {{- end }}
{{- end }}
{{- with $settings.rules }}
  {{- $groups = append $groups (dict "name" "queuewatch-custom" "rules" .) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "queuewatch.metadata" (dict "root" . "namespace" $settings.namespace "labels" $settings.additionalLabels "forStack" true) }}
spec:
  groups:
    {{- range $groups }}{{ if .rules }}{{ list . | toYaml | nindent 4 }}{{ end }}{{ end }}
{{- end }}
