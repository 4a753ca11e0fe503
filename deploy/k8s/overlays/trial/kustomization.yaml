# The demo, whose model is a script, with a Postgres and a Redis of its own. It is not for data that matters.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: roost-trial

resources:
  - namespace.yaml
  - ../../base
  - databases

images:
  - name: roost-app
    newName: roost
    newTag: local

patches:
  - path: demo.yaml
