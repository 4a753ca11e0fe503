# Your app, on a Postgres and a Redis that you run elsewhere. Copy this folder, and name your image below.
# The namespace and the Secrets are made beforehand: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: roost

resources:
  - ../../base

images:
  - name: roost-app
    newName: registry.example.com/payments
    newTag: "1"

configMapGenerator:
  - name: roost-settings
    behavior: merge
    literals:
      - ROOST_DATABASE_POOL_SIZE=10
