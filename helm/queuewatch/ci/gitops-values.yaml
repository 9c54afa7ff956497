# For rendering with no cluster to ask, beside a stack whose release is named `monitoring`.
image:
  repository: localhost/queuewatch
configExistingSecretName: queuewatch-config
prometheusStackRelease: monitoring
podMonitor:
  enabled: true
prometheusRule:
  enabled: true
  runbookBaseUrl: https://wiki.example.com/queuewatch
  errorBudget: true
  alertLabels:
    environment: production
alertmanagerConfig:
  enabled: true
dashboards:
  enabled: true
  annotations:
    grafana_folder: Messaging
testAlert:
  enabled: true
