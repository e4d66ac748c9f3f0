# Build the image from deploy/docker/Dockerfile, then make what these refer to:
#   kubectl create configmap nightjar --from-file=nightjar.toml
#   kubectl create secret generic nightjar --from-env-file=env
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightjar-clock
spec:
  schedule: "* * * * *"
  # Ticks may overlap, since leases keep one runner per run; a long cleanup then holds up no other job.
  concurrencyPolicy: Allow
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: clock
              image: nightjar
              command: [clock]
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
          image: nightjar
          command: [delivery-worker, --listen, ":9090"]
          ports: [{name: metrics, containerPort: 9090}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}}
          envFrom: [{secretRef: {name: nightjar}}]
          volumeMounts: [{name: config, mountPath: /etc/nightjar}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      volumes: [{name: config, configMap: {name: nightjar}}]
