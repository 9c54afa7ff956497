{{- define "queuewatch.name" -}}
{{ default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* At most 52 characters, since a StatefulSet adds 11 to make a label value. */}}
{{- define "queuewatch.fullname" -}}
{{- $name := include "queuewatch.name" . }}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $full .Values.fullnameOverride | replace "." "-" | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "queuewatch.namespace" -}}
{{ default .Release.Namespace .Values.namespaceOverride }}
{{- end }}

{{/* The value of the `queuewatch` label, which ties a release's pods, series, alerts and route together. */}}
{{- define "queuewatch.id" -}}
{{- $id := printf "%s.%s" (include "queuewatch.namespace" .) .Release.Name }}
{{- if gt (len $id) 63 }}{{ trunc 55 $id }}{{ sha256sum $id | trunc 8 }}{{ else }}{{ $id }}{{ end }}
{{- end }}

{{- define "queuewatch.selectorLabels" -}}
app.kubernetes.io/name: {{ include "queuewatch.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ MAP...). An earlier map wins, and none can change the selector's labels. */}}
{{- define "queuewatch.labels" -}}
{{- $root := first . }}
{{- $labels := include "queuewatch.selectorLabels" $root | fromYaml }}
{{- $standard := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63) }}
{{- range concat (rest .) (list $root.Values.commonLabels $standard) }}
{{- $labels = merge $labels (default dict .) }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* Takes a dict of root and, optionally, name, suffix, namespace, labels, annotations and forStack. */}}
{{- define "queuewatch.metadata" -}}
{{- $name := default (include "queuewatch.fullname" .root) .name }}
{{- $home := include "queuewatch.namespace" .root }}
{{- $namespace := default $home .namespace }}
{{- /* Releases of one name in several namespaces may all write to the monitoring namespace. */}}
{{- if ne $namespace $home }}{{ $name = printf "%s-%s" $home $name }}{{ end }}
{{- $stack := dict }}
{{- if and .forStack .root.Values.prometheusStackRelease }}
{{- $stack = dict "release" .root.Values.prometheusStackRelease }}
{{- end -}}
metadata:
  name: {{ list $name .suffix | compact | join "-" | quote }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "queuewatch.labels" (list .root .labels $stack) | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Takes (list $ ENABLED API) and gives "true" or nothing. */}}
{{- define "queuewatch.enabled" -}}
{{- $setting := index . 1 | toString }}
{{- $offered := (first .).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/%s" (last .)) }}
{{- if or (eq $setting "true") (and (eq $setting "auto") $offered) }}true{{ end }}
{{- end }}

{{/* The kind of monitor that this release gets, or nothing. */}}
{{- define "queuewatch.monitorKind" -}}
{{- $pod := include "queuewatch.enabled" (list . .Values.podMonitor.enabled "v1/PodMonitor") }}
{{- $service := include "queuewatch.enabled" (list . .Values.serviceMonitor.enabled "v1/ServiceMonitor") }}
{{- if or .Values.sidecar.enabled (eq (toString .Values.podMonitor.enabled) "true") }}
{{- if $pod }}PodMonitor{{ end }}
{{- else if $service }}ServiceMonitor{{ end }}
{{- end }}

{{- define "queuewatch.hasRules" -}}
{{ include "queuewatch.enabled" (list . .Values.prometheusRule.enabled "v1/PrometheusRule") }}
{{- end }}

{{- define "queuewatch.hasRouting" -}}
{{ include "queuewatch.enabled" (list . .Values.alertmanagerConfig.enabled "v1alpha1/AlertmanagerConfig") }}
{{- end }}

{{- define "queuewatch.hasDashboards" -}}
{{ include "queuewatch.enabled" (list . .Values.dashboards.enabled "v1") }}
{{- end }}

{{- define "queuewatch.serviceAccountName" -}}
{{ default (.Values.serviceAccount.create | ternary (include "queuewatch.fullname" .) "default") .Values.serviceAccount.name }}
{{- end }}

{{/* Takes (list $ GLOB) and stops if the links to the repository's files did not survive a checkout. */}}
{{- define "queuewatch.requireFiles" -}}
{{- if not ((first .).Files.Glob (last .)) }}
{{- fail (printf "the chart has no %s. That folder is a symbolic link: use the packaged chart, or clone with `git clone -c core.symlinks=true`" (last .)) }}
{{- end }}
{{- end }}
