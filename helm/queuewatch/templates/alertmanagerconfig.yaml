{{- if include "queuewatch.hasRouting" . }}
{{- include "queuewatch.requireFiles" (list . "alerts/alertmanager.yml") }}
{{- $settings := .Values.alertmanagerConfig }}
{{- $shipped := .Files.Get "alerts/alertmanager.yml" | fromYaml }}
{{- $fields := include "queuewatch.messageFields" (list . $shipped.receivers) | fromYaml }}
{{- $receivers := dict "none" dict }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{- /* It stays in the exporter's namespace, because the operator matches only alerts from its own. */}}
{{ include "queuewatch.metadata" (dict "root" . "labels" $settings.additionalLabels "forStack" true) }}
spec:
  route:
    receiver: none
    matchers:
      {{- include "queuewatch.matchers" (list . list) | trim | nindent 6 }}
    {{- include "queuewatch.grouping" $shipped.route | trim | nindent 4 }}
    routes:
      {{- range $route := $shipped.route.routes }}
      {{- $level := $route.receiver }}
      {{- $general := get $settings $level }}
      {{- /* A page with no receiver of its own must still reach someone. */}}
      {{- $fallback := eq $level "page" | ternary "ticket" $level }}
      {{- $_ := set $receivers $level (or $general (get $settings $fallback) dict) }}
      - receiver: {{ $level }}
        matchers:
          {{- include "queuewatch.matchers" (list $ $route.matchers) | trim | nindent 10 }}
        {{- with include "queuewatch.grouping" $route }}{{ trim . | nindent 8 }}{{ end }}
        {{- $routes := list }}
        {{- range $owner, $own := $settings.owners }}
          {{- with or (get $own $level) (and (not $general) (get $own $fallback)) }}
            {{- $name := printf "%s-%s" $owner $level }}
            {{- $_ := set $receivers $name . }}
            {{- $routes = append $routes (dict "receiver" $name "matchers" (list (dict "name" "owner" "matchType" "=" "value" $owner))) }}
          {{- end }}
        {{- end }}
        {{- with $routes }}{{ dict "routes" . | toYaml | nindent 8 }}{{ end }}
      {{- end }}
  inhibitRules:
    {{- range $shipped.inhibit_rules }}
    - equal: {{ toJson .equal }}
      sourceMatch:
        {{- include "queuewatch.matchers" (list $ .source_matchers) | trim | nindent 8 }}
      targetMatch:
        {{- include "queuewatch.matchers" (list $ .target_matchers) | trim | nindent 8 }}
    {{- end }}
  receivers:
    {{- range $name, $receiver := $receivers }}
    {{- include "queuewatch.receiver" (list $name $receiver $fields) | trim | nindent 4 }}
    {{- end }}
{{- end }}
