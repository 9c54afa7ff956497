global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts/*.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: queuewatch
    static_configs:
      - targets: [queuewatch:9742]
