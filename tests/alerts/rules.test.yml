# What the corpus does not play: several jobs, shards and owners, and the optional file.
rule_files:
  - ../../alerts/*.rules.yml
  - ../../alerts/*.optional.yml
evaluation_interval: 1m

tests:
  - name: no exporter has ever been scraped
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: '0x10'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="QueuewatchExporterGone"}', value: 1}]

  - name: a source that moves to another job, or is removed, does not page
    interval: 1m
    input_series:
      - series: 'queuewatch_source_up{job="old",system="sqs",source="moved"}'
        values: '1x5 stale'
      - series: 'queuewatch_source_up{job="new",system="sqs",source="moved"}'
        values: '_x6 1x20'
      - series: 'queuewatch_source_up{job="new",system="sqs",source="removed"}'
        values: '_x6 1x3 stale'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 20m
        exp_samples: []

  - name: a sidecar is down while its application's own target is up
    interval: 1m
    input_series:
      - series: 'up{job="app",instance="pod:80"}'
        values: '1x20'
      - series: 'up{job="app",instance="pod:9742"}'
        values: '1x5 0x15'
      - series: 'queuewatch_build_info{job="app",instance="pod:9742"}'
        values: '1x5 stale'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="QueuewatchExporterDown"}', value: 1}]

  - name: going from three shards to two does not page, and losing one then does
    interval: 1m
    input_series:
      - series: 'queuewatch_build_info{job="watch"}'
        values: '1x50'
      - series: 'queuewatch_shards{job="watch",shard="0"}'
        values: '3x15 2x35'
      - series: 'queuewatch_shards{job="watch",shard="1"}'
        values: '3x6 2x23 stale'
      - series: 'queuewatch_shards{job="watch",shard="2"}'
        values: '3x5 stale'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 25m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="QueuewatchShardMissing"}', value: 1}]

  - name: replicas that disagree on the owner make one alert
    interval: 1m
    input_series:
      - series: 'queuewatch_source_up{system="sqs",source="shop"}'
        values: '1x10'
      - series: 'queuewatch_queue_info{instance="a",system="sqs",source="shop",queue="orders",owner="billing",alerts="page"}'
        values: '1x10'
      - series: 'queuewatch_dead_lettered_recent_messages{instance="a",system="sqs",source="shop",queue="orders"}'
        values: '12x10'
      - series: 'queuewatch_objective_dead_letter_surge{instance="a",system="sqs",source="shop",queue="orders"}'
        values: '10x10'
      - series: 'queuewatch_queue_info{instance="b",system="sqs",source="shop",queue="orders",owner="payments",alerts="page"}'
        values: '1x10'
      - series: 'queuewatch_dead_lettered_recent_messages{instance="b",system="sqs",source="shop",queue="orders"}'
        values: '12x10'
      - series: 'queuewatch_objective_dead_letter_surge{instance="b",system="sqs",source="shop",queue="orders"}'
        values: '10x10'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 9m
        exp_samples: [{labels: '{alertname="QueuewatchDeadLetterSurge"}', value: 1}]

  - name: a finding is one info alert with its owner
    interval: 1m
    input_series:
      - series: 'queuewatch_source_up{system="sqs",source="shop"}'
        values: '1x5'
      - series: 'queuewatch_queue_info{system="sqs",source="shop",queue="orders",owner="billing",alerts="page"}'
        values: '1x5'
      - series: 'queuewatch_audit_finding{system="sqs",source="shop",queue="orders",check="delivery_limit_one"}'
        values: '1x5'
    promql_expr_test:
      - expr: count by (owner, check) (ALERTS{alertstate="firing",severity="info"})
        eval_time: 3m
        exp_samples: [{labels: '{owner="billing",check="delivery_limit_one"}', value: 1}]

  - name: a subscription's consumer in another namespace is matched to it
    interval: 1m
    input_series:
      - series: 'queuewatch_source_up{system="sqs",source="shop"}'
        values: '1x20'
      - series: 'queuewatch_queue_info{namespace="monitoring",system="servicebus",source="shop",queue="events/subscriptions/audit",owner="billing",alerts="page"}'
        values: '1x20'
      - series: 'messaging_consumer_lost_locks_total{namespace="shop",messaging_destination_name="events",messaging_destination_subscription_name="audit"}'
        values: '0+1x20'
    promql_expr_test:
      - expr: count by (namespace, queue) (ALERTS{alertstate="firing",alertname="QueuewatchConsumerLosingLocks"})
        eval_time: 15m
        exp_samples: [{labels: '{namespace="monitoring",queue="events/subscriptions/audit"}', value: 1}]

  - name: short delays that recur burn the error budget
    interval: 1m
    input_series:
      - series: 'queuewatch_source_up{system="sqs",source="shop"}'
        values: '1x130'
      - series: 'queuewatch_queue_info{system="sqs",source="shop",queue="orders",owner="billing",alerts="page"}'
        values: '1x130'
      - series: 'queuewatch_objective_age_seconds{system="sqs",source="shop",queue="orders"}'
        values: '900x130'
      - series: 'queuewatch_oldest_message_age_seconds{system="sqs",source="shop",queue="orders"}'
        values: '0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4 0x4 1000x4'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname=~".*Budget.*"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname=~".*Budget.*"})
        eval_time: 29m
        exp_samples: [{labels: '{alertname="QueuewatchAgeBudgetBurningFast"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname=~".*Budget.*"})
        eval_time: 129m
        exp_samples: [{labels: '{alertname="QueuewatchAgeBudgetBurningFast"}', value: 1}, {labels: '{alertname="QueuewatchAgeBudgetBurning"}', value: 1}]
