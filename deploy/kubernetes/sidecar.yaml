# queuewatch inside an application's own pod. In the same namespace, install the monitor, rules
# and dashboards with helm/queuewatch/ci/sidecar-values.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: orders
  template:
    metadata:
      labels:
        app.kubernetes.io/name: orders
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        # Your application.
        - name: orders
          image: localhost/orders:1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]

        # No probes: a pod is ready only when all its containers are, and monitoring must not
        # take the application out of service.
        - name: queuewatch
          image: localhost/queuewatch:0.1.0
          env:
            # With a wrong or missing setting, stay running and let the failed scrape raise the alarm.
            - name: QUEUEWATCH_SIDECAR
              value: "true"
            # Its own credential: the application needs no Manage right, and never sees this one.
            - name: SERVICEBUS_CONNECTION_STRING
              valueFrom:
                secretKeyRef:
                  name: orders-queuewatch
                  key: connection-string
                  # A missing Secret would otherwise keep the whole pod unready.
                  optional: true
            # Each replica spends its own budget, so watch little and spend little.
            - name: QUEUEWATCH_INCLUDE
              value: "orders*"
            - name: QUEUEWATCH_CREDITS_PER_SECOND
              value: "10"
            - name: QUEUEWATCH_LOG_FORMAT
              value: json
          ports:
            - name: queuewatch
              containerPort: 9742
          resources:
            requests:
              cpu: 5m
              memory: 32Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
