# Service Bus by connection string, with pages to PagerDuty and tickets to Slack.
image:
  repository: localhost/queuewatch
secretMounts: [shop-bus]
config:
  servicebus:
    - name: shop
      connection_string_file: /etc/queuewatch/secrets/shop-bus/connection-string
  queues:
    - match: "orders*"
      owner: fulfilment
    - match: "tmp-*"
      alerts: off
alertmanagerConfig:
  page:
    pagerdutyConfigs:
      - routingKey: {name: pagerduty, key: routing-key}
  ticket:
    slackConfigs:
      - apiURL: {name: slack, key: webhook-url}
        channel: "#queues"
  owners:
    fulfilment:
      ticket:
        emailConfigs:
          - to: fulfilment@example.com
            from: alerts@example.com
            smarthost: smtp.example.com:587
