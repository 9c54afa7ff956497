# Routing for queuewatch's alerts. Use it whole, or merge its parts into your own file.
# Secrets are read from files. Replace the example team, channels and addresses with yours.
templates:
  - queuewatch.tmpl

global:
  smtp_smarthost: localhost:25
  smtp_from: alertmanager@example.com

route:
  receiver: ticket
  # One notification for each kind of trouble, owner and source, however many queues share it.
  group_by: [cluster, namespace, alertname, owner, source]
  group_wait: 15s
  group_interval: 2m
  repeat_interval: 4h
  routes:
    - receiver: page
      matchers: ['severity = "critical"']
      routes:
        # One such route for each owner. An alert with any other owner, or none, stays with `page`.
        - receiver: example-team-page
          matchers: ['owner = "example-team"']
    - receiver: ticket
      matchers: ['severity = "warning"']
      # Long enough for a page with the same cause to arrive and inhibit it.
      group_wait: 5m
      group_interval: 30m
      repeat_interval: 24h
      routes:
        - receiver: example-team-ticket
          matchers: ['owner = "example-team"']
    - receiver: digest
      matchers: ['severity = "info"']
      group_wait: 30m
      group_interval: 12h
      repeat_interval: 96h

inhibit_rules:
  # A queue that is paging needs no ticket as well.
  - source_matchers: ['alertname =~ "Queuewatch.*"', 'severity = "critical"', 'queue != ""']
    target_matchers: ['alertname =~ "Queuewatch.*"', 'severity = "warning"']
    equal: [cluster, namespace, source, queue]
  # The cause pages, and its effects on the same queue do not.
  - source_matchers: ['alertname = "QueuewatchEntityDisabled"']
    target_matchers: ['alertname =~ "QueuewatchBacklog(Overdue|Growing)"']
    equal: [cluster, namespace, source, queue]
  - source_matchers: ['alertname =~ "Queuewatch(BacklogOverdue|OutboxOverdue|DeadLetterSurge|OutboxRowsFailing)"']
    target_matchers: ['alertname =~ "Queuewatch(RetriesPilingUp|BacklogGrowing|AgeBudgetBurningFast)"']
    equal: [cluster, namespace, source, queue]
  # What a source that is down, throttled or out of budget explains.
  - source_matchers: ['alertname = "QueuewatchSourceDown"']
    target_matchers: ['alertname =~ "Queuewatch(QueueUnreadable|AgeUnreadable|Throttled|BudgetExhausted)"']
    equal: [cluster, namespace, source]
  - source_matchers: ['alertname =~ "Queuewatch(Throttled|BudgetExhausted)"']
    target_matchers: ['alertname =~ "Queuewatch(QueueUnreadable|AgeUnreadable)"']
    equal: [cluster, namespace, source]
  - source_matchers: ['alertname =~ "QueuewatchExporter(Down|Gone)"']
    target_matchers: ['alertname =~ "Queuewatch(ShardMissing|ReloadFailed)"']
    equal: [cluster, namespace, job]

receivers:
  - name: page
    pagerduty_configs:
      - &pagerduty
        routing_key_file: /etc/alertmanager/secrets/pagerduty-key
        description: '{{ template "queuewatch.title" . }}'
        details:
          firing: '{{ template "queuewatch.text" . }}'
  - name: ticket
    slack_configs:
      - &slack
        api_url_file: /etc/alertmanager/secrets/slack-url
        channel: '#queue-alerts'
        send_resolved: true
        title: '{{ template "queuewatch.slack.title" . }}'
        fallback: '{{ template "queuewatch.slack.title" . }}'
        text: '{{ template "queuewatch.slack.text" . }}'
        color: '{{ template "queuewatch.slack.color" . }}'
  - name: digest
    email_configs:
      - to: queues@example.com
        headers:
          Subject: '{{ template "queuewatch.title" . }}'
        html: '{{ template "queuewatch.email.html" . }}'
        text: '{{ template "queuewatch.text" . }}'
  - name: example-team-page
    pagerduty_configs:
      - <<: *pagerduty
        routing_key_file: /etc/alertmanager/secrets/example-team-pagerduty-key
  - name: example-team-ticket
    slack_configs:
      - <<: *slack
        channel: '#example-team-alerts'
