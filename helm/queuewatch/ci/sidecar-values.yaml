# Goes with deploy/kubernetes/sidecar.yaml.
sidecar:
  enabled: true
  podSelector:
    app.kubernetes.io/name: orders
