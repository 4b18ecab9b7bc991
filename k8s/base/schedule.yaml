# What runs when. runner.yaml has all that the three share.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: treepairs-nightly
spec:
  schedule: "0 1 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - name: runner
              args: [run, nightly.yaml, --kubernetes=treepairs, --workers=$(WORKERS), --device=$(DEVICE)]
---
# Lift the suspension until it has finished. Each night goes on where the last one stopped.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: treepairs-retraining
spec:
  schedule: "0 22 * * *"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - name: runner
              args: [run, retraining.yaml, --kubernetes=treepairs, --workers=$(WORKERS), --device=$(DEVICE)]
---
# Only a template: kubectl create job --from=cronjob/treepairs-all-pairs NAME
apiVersion: batch/v1
kind: CronJob
metadata:
  name: treepairs-all-pairs
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - name: runner
              args: [run, all-pairs.yaml, --kubernetes=treepairs, --workers=$(WORKERS), --device=$(DEVICE)]
