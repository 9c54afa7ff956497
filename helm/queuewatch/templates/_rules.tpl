{{/*
Takes (list $ RULE) and changes the rule so that it reads and writes only this release's series.
It relies on the conventions of alerts/*.rules.yml, which docs/alerts.md states.
*/}}
{{- define "queuewatch.restrictRule" -}}
{{- $settings := (first .).Values.prometheusRule }}
{{- $rule := last . }}
{{- $id := include "queuewatch.id" (first .) }}
{{- $expr := $rule.expr }}
{{- if $settings.restrictToRelease }}
  {{- /* Every target with our label is an exporter, even one that has never answered. */}}
  {{- if eq (default "" $rule.record) "queuewatch:job:down" }}
    {{- $expr = "group by (cluster, namespace, job) (up == 0) unless queuewatch:job:alive" }}
  {{- end }}
  {{- $matcher := printf "{queuewatch=%q" $id }}
  {{- $pieces := list }}
  {{- /* Every second piece is inside quotation marks, and holds no metric's name. */}}
  {{- range $index, $piece := splitList `"` $expr }}
    {{- if not (mod $index 2) }}
      {{- $piece = regexReplaceAll `\b(queuewatch[_:][\w:]+|up)\b` $piece (printf "${1}%s}" $matcher) }}
    {{- end }}
    {{- $pieces = append $pieces $piece }}
  {{- end }}
  {{- $expr = join `"` $pieces | replace (printf "%s}{" $matcher) (printf "%s," $matcher) }}
{{- end }}
{{- $kept := concat (list "cluster" "namespace") (default list $settings.keepLabels) }}
{{- /* Recorded series gain the label, so the raw series that they are matched with must keep it. */}}
{{- if $settings.restrictToRelease }}{{ $kept = append $kept "queuewatch" }}{{ end }}
{{- $_ := set $rule "expr" (replace "cluster, namespace" (uniq $kept | join ", ") $expr) }}
{{- if or $settings.restrictToRelease $rule.alert }}
  {{- $_ := set $rule "labels" (merge (dict "queuewatch" $id) (default dict $rule.labels)) }}
{{- end }}
{{- end }}

{{/* It needs a scraped series, so its arrival proves the monitor, the rules and the route at once. */}}
{{- define "queuewatch.testGroup" -}}
name: queuewatch-test
rules:
  - alert: QueuewatchTest
    expr: group by (cluster, namespace) (queuewatch_build_info)
    labels:
      severity: {{ .Values.testAlert.severity }}
      {{- with .Values.testAlert.owner }}
      owner: {{ quote . }}
      {{- end }}
    annotations:
      summary: This is a test, and nothing is wrong.
      description: Prometheus scrapes {{ include "queuewatch.id" . }}, evaluates its rules, and can reach you.
      first_step: Set testAlert.enabled to false.
      runbook_url: docs/runbooks/README.md
{{- end }}
