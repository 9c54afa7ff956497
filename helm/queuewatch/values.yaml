# Wherever `enabled` is `auto`, the object is made if the cluster has the Prometheus Operator's API
# for it. Tools that render without asking a cluster, such as `helm template`, need `true`.

image:
  # Required. Build the Dockerfile and push it to a registry that your cluster can read.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# queuewatch's configuration file. It is kept in a ConfigMap, so the chart refuses secrets in it:
# write ${VARIABLE} and set that in extraEnv, or use a `*_file` key with `secretMounts`.
# Running pods pick up a change by themselves. Leave it empty to configure by variables alone.
config: {}
#  servicebus:
#    - name: shop
#      connection_string_file: /etc/queuewatch/secrets/shop-bus/connection-string
#  queues:
#    - match: "orders*"
#      owner: fulfilment

# In place of `config`: a Secret with the whole file under the key queuewatch.yml.
configExistingSecretName: ""

# Names of existing Secrets. Each key appears as /etc/queuewatch/secrets/SECRET/KEY, and is read
# again when it rotates.
secretMounts: []

# Every replica reads every source, so two replicas spend two budgets.
replicaCount: 1
# Above 1, a StatefulSet in which each pod reads its own share of the sources. Needs Kubernetes 1.28.
shards: 1

# queuewatch runs inside your application's pods. The chart then installs only the PodMonitor,
# rules, routing and dashboards. Install it in the application's namespace.
sidecar:
  enabled: false
  # Labels of the application's pods. Their queuewatch container must name its port `queuewatch`.
  podSelector: {}

# kube-prometheus-stack only loads monitors and rules whose `release` label is the name of its own
# Helm release (see `helm list --all-namespaces`). Empty leaves the label out.
prometheusStackRelease: kube-prometheus-stack

# Fires QueuewatchTest for as long as this is on and Prometheus scrapes this release.
testAlert:
  enabled: false
  severity: critical
  # Tries this owner's route.
  owner: ""

# With neither monitor, the pods get prometheus.io/* annotations.
serviceMonitor:
  enabled: auto
  additionalLabels: {}
  interval: 30s
  scrapeTimeout: 10s
  relabelings: []
  metricRelabelings: []
podMonitor:
  # `auto` is on for a sidecar. `true` replaces the ServiceMonitor.
  enabled: auto
  additionalLabels: {}
  interval: 30s
  scrapeTimeout: 10s
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: auto
  additionalLabels: {}
  namespace: ""
  # Rules see only the series of this release, which the monitors mark with a `queuewatch` label.
  # Turn this off if you scrape with a configuration of your own.
  restrictToRelease: true
  # Where you serve a copy of docs/runbooks. Alerts link to RUNBOOK_BASE_URL/NAME.md.
  runbookBaseUrl: ""
  # Adds the error budget on the age objective, with its burn-rate alerts.
  errorBudget: false
  # Target labels that alerts keep, besides `cluster` and `namespace`.
  keepLabels: []
  # Labels for every alert.
  alertLabels: {}
  # Changes to single alerts, by name. An unknown name is refused.
  alerts: {}
  #  QueuewatchUnsafeSetting:
  #    enabled: false
  #  QueuewatchSourceDown:
  #    labels: {team: platform}
  # Rules of your own, added as they are.
  rules: []

alertmanagerConfig:
  enabled: auto
  additionalLabels: {}
  # Receivers in the form of the AlertmanagerConfig resource. Slack, PagerDuty and e-mail get
  # queuewatch's message templates. Critical alerts go to `page` (without one, to `ticket`),
  # warnings to `ticket`, and audit findings to `digest`.
  page: {}
  #  pagerdutyConfigs:
  #    - routingKey: {name: pagerduty, key: routing-key}
  ticket: {}
  #  slackConfigs:
  #    - apiURL: {name: slack, key: webhook-url}
  #      channel: "#queues"
  digest: {}
  # The same three for each `owner` of the configuration. What is left out falls to the above.
  owners: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: auto
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# TLS, client certificates and basic authentication. Each value names an existing Secret.
webConfig:
  # Holds the file for --web.config.file under the key web.yml. Probes then only open the port,
  # since the kubelet has no password or certificate.
  existingSecret: ""
  # Holds tls.crt, tls.key and ca.crt, and appears in /etc/queuewatch/tls. The monitor then uses
  # HTTPS and trusts ca.crt.
  tlsSecret: ""
  # The name in that certificate. Defaults to the Service's: NAME.NAMESPACE.svc.
  serverName: ""
  # Holds the tls.crt and tls.key that Prometheus presents.
  clientTlsSecret: ""
  # Holds the username and password that Prometheus sends.
  basicAuthSecret: ""

serviceAccount:
  create: true
  # EKS Pod Identity needs no setting here: associate the role with this name.
  name: ""
  annotations: {}
azureWorkloadIdentity:
  clientId: ""
  tenantId: ""
# IAM roles for service accounts, on EKS.
irsa:
  roleArn: ""

log:
  level: info
  format: json

service:
  type: ClusterIP
  port: 9742
  labels: {}
  annotations: {}

# docs/deploy.md says how these were measured. A CPU limit would only slow scrapes down.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Timing only. Neither probe depends on a broker or a database.
livenessProbe:
  periodSeconds: 20
  timeoutSeconds: 5
  failureThreshold: 3
readinessProbe:
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3

networkPolicy:
  enabled: false
  # Who may reach the metrics port. Empty means Prometheus pods in any namespace.
  from: []
  # Egress rules. Empty leaves egress open. DNS is always allowed.
  egress: []

# The spec of a PodDisruptionBudget, such as {maxUnavailable: 1}.
podDisruptionBudget: {}

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
extraArgs: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
# Further objects. They may use Helm's template syntax.
extraManifests: []
