apiVersion: 1
providers:
  - name: queuewatch
    folder: queuewatch
    type: file
    options:
      path: /etc/queuewatch/dashboards
