# Service Bus with no secret, on AKS.
image:
  repository: localhost/queuewatch
azureWorkloadIdentity:
  clientId: 00000000-0000-0000-0000-000000000000
config:
  servicebus:
    - name: shop
      namespace: shop.servicebus.windows.net
      auth: workload_identity
