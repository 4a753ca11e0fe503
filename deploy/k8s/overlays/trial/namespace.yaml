apiVersion: v1
kind: Namespace
metadata:
  name: roost-trial
  labels:
    pod-security.kubernetes.io/enforce: restricted
