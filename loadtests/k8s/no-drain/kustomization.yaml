# Routers and workers that stop as soon as they are told to. With this, the rollout test must fail.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - name: roost-settings
    behavior: merge
    literals:
      - ROOST_DRAIN_SECONDS=0

patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=roost}
    patch: |
      - {op: remove, path: /spec/template/spec/containers/0/lifecycle}
