# Three pods share six regions.
image:
  repository: localhost/queuewatch
shards: 3
config:
  sqs:
    - {name: ireland, region: eu-west-1}
    - {name: frankfurt, region: eu-central-1}
    - {name: virginia, region: us-east-1}
    - {name: oregon, region: us-west-2}
    - {name: tokyo, region: ap-northeast-1}
    - {name: sydney, region: ap-southeast-2}
