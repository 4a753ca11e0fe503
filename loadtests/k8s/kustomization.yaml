# What the rollout test changes in deploy/k8s/base. The drain, the probes and the policies stay as they ship.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - outside.yaml

configMapGenerator:
  - name: roost-settings
    behavior: merge
    literals:
      - LOADTEST_OUTSIDE_URL=http://outside:8080

replicas:
  - {name: roost-router, count: 2}
  - {name: roost-worker, count: 3}

patches:
  # The test does the scaling.
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: {name: any}
