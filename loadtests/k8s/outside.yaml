apiVersion: v1
kind: Service
metadata:
  name: outside
spec:
  selector:
    app.kubernetes.io/name: outside
  ports:
    - {name: http, port: 8080}
---
# A pod, not a Deployment: one that was replaced would have an empty ledger.
apiVersion: v1
kind: Pod
metadata:
  name: outside
  labels:
    app.kubernetes.io/name: outside
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: outside
      image: roost-app
      imagePullPolicy: IfNotPresent
      command: [python, -m, outside, --host, 0.0.0.0]
      readinessProbe:
        httpGet: {path: /phase, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 10
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 512Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
