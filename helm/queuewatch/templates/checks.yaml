{{- /* Renders nothing. Refuses values that would install cleanly and then leak or not work. */}}
{{- $v := .Values }}

{{- if $v.sidecar.enabled }}
  {{- if not $v.sidecar.podSelector }}
    {{- fail "sidecar.podSelector must hold the labels of the application's pods" }}
  {{- end }}
  {{- if or $v.config $v.configExistingSecretName (gt (int $v.shards) 1) }}
    {{- fail "config and shards have no effect on a sidecar, which is configured by variables in the application's pod" }}
  {{- end }}
{{- else }}
  {{- if not $v.image.repository }}
    {{- fail "set image.repository: build the Dockerfile and push it to a registry that the cluster can read" }}
  {{- end }}
  {{- if not (or $v.config $v.configExistingSecretName $v.extraEnv $v.extraEnvFrom) }}
    {{- fail "there is nothing to watch: set config, or a variable such as SERVICEBUS_CONNECTION_STRING in extraEnv" }}
  {{- end }}
{{- end }}

{{- if and $v.config $v.configExistingSecretName }}
  {{- fail "set config or configExistingSecretName, not both" }}
{{- end }}

{{- if gt (int $v.shards) 1 }}
  {{- if gt (int $v.replicaCount) 1 }}
    {{- fail "set shards or replicaCount, not both: each shard is one pod" }}
  {{- end }}
  {{- if semverCompare "<1.28-0" .Capabilities.KubeVersion.Version }}
    {{- fail "shards need Kubernetes 1.28, which tells each pod its index" }}
  {{- end }}
{{- end }}

{{- if and (eq (toString $v.serviceMonitor.enabled) "true") (or $v.sidecar.enabled (eq (toString $v.podMonitor.enabled) "true")) }}
  {{- fail "serviceMonitor.enabled cannot be true beside a PodMonitor or for a sidecar" }}
{{- end }}

{{- if and $v.testAlert.enabled (not (include "queuewatch.hasRules" .)) }}
  {{- fail "testAlert needs the PrometheusRule, which is off or whose API this cluster lacks" }}
{{- end }}

{{- $routing := $v.alertmanagerConfig }}
{{- if and (or $routing.page $routing.ticket $routing.digest $routing.owners) (eq (toString $routing.enabled) "auto") (not (include "queuewatch.hasRouting" .)) }}
  {{- fail "alertmanagerConfig has receivers, but the AlertmanagerConfig API was not found. When rendering without a cluster, set `enabled: true` on it, the monitor, prometheusRule and dashboards" }}
{{- end }}

{{- if and (or $v.azureWorkloadIdentity.clientId $v.irsa.roleArn) (not $v.serviceAccount.create) }}
  {{- fail "azureWorkloadIdentity and irsa annotate the chart's own service account. For an existing one, annotate it yourself, and on Azure add azure.workload.identity/use to podLabels" }}
{{- end }}

{{- $web := $v.webConfig }}
{{- if and (or $web.tlsSecret $web.basicAuthSecret) (not $web.existingSecret) (not $v.sidecar.enabled) }}
  {{- fail "webConfig.existingSecret must name the Secret with web.yml, or the port stays unprotected" }}
{{- end }}
{{- if and $web.clientTlsSecret (not $web.tlsSecret) }}
  {{- fail "webConfig.clientTlsSecret needs webConfig.tlsSecret" }}
{{- end }}

{{- /* Once references to variables are taken out, no secret may be left. A default stays in. */}}
{{- $variables := dict }}
{{- range $v.extraEnv }}{{ if .value }}{{ $_ := set $variables .name .value }}{{ end }}{{ end }}
{{- $secretShapes := dict
  "a connection string's key" `(?i)SharedAccess(Key|Signature)\s*=\s*[^;"\s]`
  "a password in a URL" `://[^/:@"\s]*:[^"\s@]+@`
  "a password" `(?i)\b(password|pwd)\s*=\s*[^;&"\s\\]`
  "a password, key or token" `(?i)"\w*(password|secret|secret_access_key|token)":("[^"]|[0-9])` }}
{{- range $where, $value := dict "config" $v.config "extraEnv" $variables }}
  {{- $text := regexReplaceAll `\$\{\w+(:-)?\}|\$\(\w+\)` (toRawJson $value) "" }}
  {{- range $what, $shape := $secretShapes }}
    {{- if regexMatch $shape $text }}
      {{- fail (printf "%s holds %s, which would be stored outside a Secret. Use secretMounts with a *_file key, or a variable from extraEnv's valueFrom.secretKeyRef" $where $what) }}
    {{- end }}
  {{- end }}
{{- end }}
