# Build the image from deploy/docker/Dockerfile, and give each build a new tag here, so that all pods run the same one.
# Then make what these refer to, writing env like deploy/env.example:
#   kubectl create configmap nightjar --from-file=nightjar.toml
#   kubectl create secret generic nightjar --from-env-file=env
#
# The clock is one pod that ticks by itself. A CronJob would either add a pod each minute while one is stuck, or let
# one long cleanup hold up every other job.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nightjar-clock
spec:
  replicas: 1
  selector: {matchLabels: {app: nightjar-clock}}
  template:
    metadata: {labels: {app: nightjar-clock}}
    spec:
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      containers:
        - name: clock
          image: nightjar:1
          command: [clock, --watch]
          envFrom: [{secretRef: {name: nightjar}}]
          volumeMounts: [{name: config, mountPath: /etc/nightjar}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      volumes: [{name: config, configMap: {name: nightjar}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nightjar-worker
spec:
  replicas: 2
  selector: {matchLabels: {app: nightjar-worker}}
  template:
    metadata: {labels: {app: nightjar-worker}}
    spec:
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: nightjar:1
          command: [delivery-worker, --listen, ":9090"]
          ports: [{name: metrics, containerPort: 9090}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}}
          envFrom: [{secretRef: {name: nightjar}}]
          volumeMounts: [{name: config, mountPath: /etc/nightjar}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      volumes: [{name: config, configMap: {name: nightjar}}]
