apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: treepairs
resources:
  - namespace.yaml
  - rbac.yaml
  - network.yaml
  - cluster.yaml
  - schedule.yaml
  - ../../jobs
patches:
  - path: runner.yaml
    target: {kind: CronJob}
