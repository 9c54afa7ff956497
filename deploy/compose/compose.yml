# queuewatch with Prometheus, Alertmanager and Grafana. Set one of the variables below, here or in
# a file named .env, and run `docker compose up`. Every port is open to this host alone.
name: queuewatch

services:
  queuewatch:
    build: ../..
    environment:
      # Each is passed on only when it is set.
      - SERVICEBUS_CONNECTION_STRING
      - QUEUEWATCH_OUTBOX_URL
      - QUEUEWATCH_SQS_REGION
      - AWS_ACCESS_KEY_ID
      - AWS_SECRET_ACCESS_KEY
      - AWS_SESSION_TOKEN
      - QUEUEWATCH_INCLUDE
      - QUEUEWATCH_OWNER
    ports: ["127.0.0.1:9742:9742"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts:/etc/prometheus/alerts:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes:
      - ../../alerts/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ../../alerts/queuewatch.tmpl:/etc/alertmanager/queuewatch.tmpl:ro
      # Alerts leave once this folder has the files slack-url and pagerduty-key.
      - ./secrets:/etc/alertmanager/secrets:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/queuewatch.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/queuewatch.yml:ro
      - ../../dashboards:/etc/queuewatch/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  prometheus:
  alertmanager:
