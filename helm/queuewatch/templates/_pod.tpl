{{/* Takes (list $ PATH TIMING). */}}
{{- define "queuewatch.probe" -}}
{{- if (first .).Values.webConfig.existingSecret -}}
tcpSocket:
  port: metrics
{{- else -}}
httpGet:
  path: {{ index . 1 }}
  port: metrics
{{- end }}
{{- with last . }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}

{{/* Whole folders are mounted, because the kubelet never updates a subPath. */}}
{{- define "queuewatch.mounts" -}}
{{- if .Values.config }}
- name: config
  source: {configMap: {name: {{ include "queuewatch.fullname" . | quote }}}}
{{- end }}
{{- range $name, $secret := dict "config" .Values.configExistingSecretName "web" .Values.webConfig.existingSecret "tls" .Values.webConfig.tlsSecret }}
{{- if $secret }}
- name: {{ $name }}
  source: {secret: {secretName: {{ quote $secret }}}}
{{- end }}
{{- end }}
{{- range $index, $secret := .Values.secretMounts }}
- name: secret-{{ $index }}
  folder: secrets/{{ $secret }}
  source: {secret: {secretName: {{ quote $secret }}}}
{{- end }}
{{- end }}

{{- define "queuewatch.pod" -}}
{{- $v := .Values }}
{{- $sharded := gt (int $v.shards) 1 }}
{{- $mounts := include "queuewatch.mounts" . | fromYamlArray }}
{{- $labels := dict "queuewatch" (include "queuewatch.id" .) }}
{{- if $v.azureWorkloadIdentity.clientId }}{{ $_ := set $labels "azure.workload.identity/use" "true" }}{{ end }}
{{- $annotations := deepCopy (default dict $v.podAnnotations) }}
{{- if not (include "queuewatch.monitorKind" .) }}
{{- $annotations = merge $annotations (dict
  "prometheus.io/scrape" "true"
  "prometheus.io/port" "9742"
  "prometheus.io/path" "/metrics"
  "prometheus.io/scheme" (empty $v.webConfig.tlsSecret | ternary "http" "https")) }}
{{- end -}}
metadata:
  labels:
    {{- include "queuewatch.labels" (list . $labels $v.podLabels) | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "queuewatch.serviceAccountName" . | quote }}
  # queuewatch never calls the Kubernetes API. Cloud identities bring tokens of their own.
  automountServiceAccountToken: false
  # A Service named queuewatch would otherwise set QUEUEWATCH_* variables.
  enableServiceLinks: false
  {{- with $v.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $key, $value := pick $v "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
  {{- if $value }}{{ dict $key $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  containers:
    - name: queuewatch
      image: "{{ $v.image.repository }}:{{ default .Chart.AppVersion $v.image.tag }}{{ with $v.image.digest }}@{{ . }}{{ end }}"
      imagePullPolicy: {{ $v.image.pullPolicy }}
      args:
        - --web.listen-address=:9742
        - --log.level={{ $v.log.level }}
        - --log.format={{ $v.log.format }}
        {{- if or $v.config $v.configExistingSecretName }}
        - --config.file=/etc/queuewatch/config/queuewatch.yml
        {{- end }}
        {{- if $v.webConfig.existingSecret }}
        - --web.config.file=/etc/queuewatch/web/web.yml
        {{- end }}
        {{- if $sharded }}
        - --shard=$(POD_INDEX)/{{ int $v.shards }}
        {{- end }}
        {{- with $v.extraArgs }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- if or $sharded $v.extraEnv }}
      env:
        {{- if $sharded }}
        - name: POD_INDEX
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
        {{- end }}
        {{- with $v.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
      {{- with $v.extraEnvFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: metrics
          containerPort: 9742
      livenessProbe:
        {{- include "queuewatch.probe" (list . "/-/healthy" $v.livenessProbe) | nindent 8 }}
      readinessProbe:
        {{- include "queuewatch.probe" (list . "/-/ready" $v.readinessProbe) | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- pick $v "resources" "securityContext" | toYaml | nindent 6 }}
      {{- if or $mounts $v.extraVolumeMounts }}
      volumeMounts:
        {{- range $mounts }}
        - name: {{ .name }}
          mountPath: /etc/queuewatch/{{ default .name .folder }}
          readOnly: true
        {{- end }}
        {{- with $v.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
  {{- if or $mounts $v.extraVolumes }}
  volumes:
    {{- range $mounts }}
    - name: {{ .name }}
      {{- toYaml .source | nindent 6 }}
    {{- end }}
    {{- with $v.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- end }}
{{- end }}
