# Applied by itself, once Roost serves and the test has a key.
apiVersion: v1
kind: Pod
metadata:
  name: k6
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 12345
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: k6
      image: k6
      imagePullPolicy: IfNotPresent
      command: [k6, run, --no-usage-report, --quiet, --no-color, /scripts/rollout.js]
      env:
        - {name: ROOST_URL, value: "http://roost-router"}
        - {name: LOADTEST_OUTSIDE_URL, value: "http://outside:8080"}
      envFrom:
        - secretRef: {name: k6}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 1Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: scripts, mountPath: /scripts}
  volumes:
    - name: scripts
      configMap: {name: k6}
