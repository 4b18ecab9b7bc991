# Puts the job files where the pods of k8s/ find them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: treepairs-jobs
    files: [nightly.yaml, retraining.yaml, all-pairs.yaml]
