apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: treepairs, newName: treepairs, newTag: cpu}  # newName is where you have pushed it
patches:
  - target: {kind: CronJob}
    patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: any}
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                  - name: runner
                    env:
                      - {name: WORKERS, value: "16"}
