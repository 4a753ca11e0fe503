# One Postgres and one Redis, with no replica, backup or TLS, and with passwords that anyone can read here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - postgres.yaml
  - redis.yaml
  - network.yaml

secretGenerator:
  - name: roost
    literals:
      - ROOST_DATABASE_URL=postgresql://roost:trial@postgres:5432/roost
      - ROOST_REDIS_URL=redis://:trial@redis:6379/0
  - name: databases
    literals:
      - password=trial
