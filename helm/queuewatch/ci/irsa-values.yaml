# SQS on EKS, by variables alone. For EKS Pod Identity, leave `irsa` out.
image:
  repository: localhost/queuewatch
irsa:
  roleArn: arn:aws:iam::012345678901:role/queuewatch
extraEnv:
  - name: QUEUEWATCH_SQS_REGION
    value: eu-west-1
