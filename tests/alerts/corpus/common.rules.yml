# The rules in common use, given the same metrics as ours and made safe for two replicas.
groups:
  - name: common
    rules:
      - alert: dead_letters
        expr: max by (cluster) (queuewatch_dead_letter_messages) > 0
      - alert: depth
        expr: max by (cluster) (queuewatch_backlog_messages) > 1000
        for: 10m
      - alert: age
        expr: max by (cluster) (queuewatch_oldest_message_age_seconds) > 600
