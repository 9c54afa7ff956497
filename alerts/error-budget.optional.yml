# Optional: an error budget of 1% of the time past the age objective, over 30 days.
# Load it beside the *.rules.yml files. It catches a queue that is late often but never for long.
groups:
  - name: queuewatch-error-budget
    rules:
      # Abandoned backlogs would burn for ever, and have a ticket of their own.
      - record: queuewatch:budget:late
        expr: group without (state) (queuewatch:late:state{state!="abandoned"})

      # A burn rate is the share of the window that was late, over the 1% that may be.
      - record: queuewatch:budget:burn_rate
        labels:
          window: 1h
        expr: count_over_time(queuewatch:budget:late[1h:1m]) / 60 / 0.01

      - record: queuewatch:budget:burn_rate
        labels:
          window: 6h
        expr: count_over_time(queuewatch:budget:late[6h:1m]) / 360 / 0.01

      - record: queuewatch:budget:burn_rate
        labels:
          window: 3d
        expr: count_over_time(queuewatch:budget:late[3d:5m]) / 864 / 0.01

      - record: queuewatch:queue:flagged
        labels:
          area: budget
        expr: |
          group by (cluster, namespace, system, source, queue) (queuewatch:budget:burn_rate > 1)

      # 2% of the budget in an hour or 5% in six, and still burning in a twelfth of that window.
      - alert: QueuewatchAgeBudgetBurningFast
        expr: |
          max without (window) (
            (queuewatch:budget:burn_rate{window="1h"} > 14.4 and ignoring (window) count_over_time(queuewatch:budget:late[5m:1m]))
            or (queuewatch:budget:burn_rate{window="6h"} > 6 and ignoring (window) count_over_time(queuewatch:budget:late[30m:1m]) >= 2)
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="budget", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The age objective's error budget is burning fast.
          description: &burn '{{ $labels.queue }} on {{ $labels.source }} spends its budget {{ $value | printf "%.1f" }} times as fast as it can afford.'
          first_step: &find-pattern Look at when the queue was late, and what the consumer did then.
          runbook_url: docs/runbooks/QueuewatchAgeBudgetBurningFast.md

      # 10% of the budget in three days, and late at some time in the last six hours.
      - alert: QueuewatchAgeBudgetBurning
        expr: |
          max without (window) (
            queuewatch:budget:burn_rate{window="3d"} > 1 and ignoring (window) queuewatch:budget:burn_rate{window="6h"} > 1
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="budget", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: The age objective's error budget will not last the month.
          description: *burn
          first_step: *find-pattern
          runbook_url: docs/runbooks/QueuewatchAgeBudgetBurning.md
