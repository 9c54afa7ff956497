# What takes days, evaluated seldom so that it is quick.
rule_files:
  - ../../alerts/*.rules.yml
  - ../../alerts/*.optional.yml
evaluation_interval: 30m

tests:
  - name: dead letters of unknown age that stay for a day
    interval: 5m
    input_series:
      - series: 'queuewatch_source_up{system="sqs",source="shop"}'
        values: '1x320'
      - series: 'queuewatch_queue_info{system="sqs",source="shop",queue="orders",owner="billing",alerts="page"}'
        values: '1x320'
      - series: 'queuewatch_dead_letter_messages{system="sqs",source="shop",queue="orders"}'
        values: '5x320'
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="warning"})
        eval_time: 23h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="warning"})
        eval_time: 25h
        exp_samples: [{labels: '{alertname="QueuewatchDeadLettersUndecided"}', value: 1}]
