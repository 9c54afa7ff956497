# Two replicas behind TLS, client certificates, a password and a NetworkPolicy.
image:
  repository: localhost/queuewatch
replicaCount: 2
config:
  outbox:
    - name: orders-db
      url: ${DATABASE_URL}
      tables:
        - table: outbox_messages
          created_at: occurred_on_utc
          pending: processed_on_utc IS NULL
extraEnv:
  - name: DATABASE_URL
    valueFrom:
      secretKeyRef: {name: orders-db, key: url}
webConfig:
  existingSecret: queuewatch-web
  tlsSecret: queuewatch-tls
  clientTlsSecret: prometheus-client-tls
  basicAuthSecret: queuewatch-login
networkPolicy:
  enabled: true
  egress:
    - ports:
        - port: 5432
podDisruptionBudget:
  maxUnavailable: 1
