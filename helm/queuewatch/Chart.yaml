apiVersion: v2
name: queuewatch
description: Message age, dead-letter growth and outbox lag for Azure Service Bus, Amazon SQS and SQL outbox tables, with alerts, routing and dashboards
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [prometheus, exporter, servicebus, sqs, outbox]
annotations:
  artifacthub.io/license: Apache-2.0
