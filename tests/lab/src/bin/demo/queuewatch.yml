# Written by queuewatch's demo.
# Its intervals and objectives are far shorter than a real system needs.
servicebus:
  - name: shop
    connection_string: "@CONNECTION_STRING@"
    management_url: "@MANAGEMENT_URL@"
    amqp_url: "@AMQP_URL@"
    min_interval: 5s
    survey_interval: 10s
sqs:
  - name: billing
    region: "@REGION@"
    endpoint_url: "@SQS_URL@"
    min_interval: 5s
outbox:
  - name: orders-db
    url: "@DATABASE_URL@"
    min_interval: 2s
    tables:
      - table: outbox_messages
        created_at: occurred_on_utc
        pending: processed_on_utc IS NULL
        failed: error IS NOT NULL AND processed_on_utc IS NOT NULL
        due_at: next_attempt_on_utc
        published_at: processed_on_utc
        attempts: attempts
        reason: error_type
        error: error
        breakdown_by: type
      - table: inbox_messages
        kind: inbox
        created_at: received_on_utc
        pending: processed_on_utc IS NULL
        published_at: processed_on_utc
        duplicates: duplicates
queues:
  - match: shipping
    owner: fulfilment
    max_age: 30s
    runbook_url: https://wiki.example.com/shipping
  - match: payments
    owner: payments
    max_age: 2m
    runbook_url: https://wiki.example.com/payments
  - match: "*/analytics"
    owner: data
    alerts: ticket
  - match: "*"
    source: billing
    owner: billing
    flow: true
  - match: "*"
    source: orders-db
    owner: checkout
    max_age: 1m
  - match: "*"
    owner: fulfilment
