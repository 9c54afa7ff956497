{{/* Translates parts of alerts/alertmanager.yml into the AlertmanagerConfig resource's spelling. */}}

{{/* Takes (list $ MATCHERS), each as `name OP "value"`, and adds the one for this release. */}}
{{- define "queuewatch.matchers" -}}
{{- range append (last .) (printf "queuewatch = %q" (include "queuewatch.id" (first .))) }}
- name: {{ regexFind `^\w+` . }}
  matchType: {{ regexFind `=~|!~|!=|=` . | quote }}
  value: {{ regexFind `".*"$` . }}
{{- end }}
{{- end }}

{{/* Takes a route. */}}
{{- define "queuewatch.grouping" -}}
{{- range $key, $value := pick . "group_by" "group_wait" "group_interval" "repeat_interval" }}
{{ camelcase $key | untitle }}: {{ toJson $value }}
{{- end }}
{{- end }}

{{/* Takes (list $ TEXT). The resource cannot load a template file, so the text brings what it calls. */}}
{{- define "queuewatch.withDefinitions" -}}
{{- $text := last . }}
{{- $opening := `{{ define "` }}
{{- $definitions := dict }}
{{- range (first .).Files.Get "alerts/queuewatch.tmpl" | splitList $opening | rest }}
  {{- $_ := set $definitions (regexFind `^[^"]+` .) (print $opening (regexFind `(?s)^.*\{\{-? end \}\}` .)) }}
{{- end }}
{{- /* Each round brings in one more level of calls. */}}
{{- range until (len $definitions) }}
  {{- range $name, $definition := $definitions }}
    {{- if and (contains (printf "template %q" $name) $text) (not (contains $definition $text)) }}
      {{- $text = print $definition $text }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $text }}
{{- end }}

{{/* Takes (list $ RECEIVERS). Gives the message fields of each integration, such as slackConfigs. */}}
{{- define "queuewatch.messageFields" -}}
{{- $root := first . }}
{{- $integrations := dict }}
{{- range $receiver := last . }}
  {{- range $kind, $configs := omit $receiver "name" }}
    {{- $fields := dict }}
    {{- range $key, $value := first $configs }}
      {{- $name := camelcase $key | untitle }}
      {{- if eq $key "send_resolved" }}
        {{- $_ := set $fields $name $value }}
      {{- else if not (contains "{{ template" (toString $value)) }}
        {{- /* An address or a secret, which is the user's to give. */}}
      {{- else if kindIs "map" $value }}
        {{- $pairs := list }}
        {{- range $entry, $text := $value }}
          {{- $pairs = append $pairs (dict "key" $entry "value" (include "queuewatch.withDefinitions" (list $root $text))) }}
        {{- end }}
        {{- $_ := set $fields $name $pairs }}
      {{- else }}
        {{- $_ := set $fields $name (include "queuewatch.withDefinitions" (list $root $value)) }}
      {{- end }}
    {{- end }}
    {{- $_ := set $integrations (camelcase $kind | untitle) $fields }}
  {{- end }}
{{- end }}
{{- toYaml $integrations }}
{{- end }}

{{/* Takes (list NAME RECEIVER MESSAGE_FIELDS). What the user sets wins. */}}
{{- define "queuewatch.receiver" -}}
{{- $fields := last . }}
- name: {{ first . | quote }}
  {{- range $kind, $configs := index . 1 }}
  {{ $kind }}:
    {{- range $configs }}
    {{- $config := get $fields $kind | default dict | deepCopy }}
    {{- range $key, $value := . }}{{ $_ := set $config $key $value }}{{ end }}
    {{- list $config | toYaml | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
