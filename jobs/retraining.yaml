# Makes a version: fields inferred afresh, a model learned from the labels, and all neighbours under it.
# It publishes nothing. If it is stopped, the next run goes on, and then takes in what has come since.
#
# To retrain, raise "v1" here. Once that has finished, raise it in nightly.yaml too.
summaries: s3://lake/treepairs/summaries/retraining
steps:
  - ingest:
      sources: s3://lake/orders
      out: s3://lake/treepairs/v1/corpus
      id: id
      label: label
      append: true
      on_error: quarantine
  - learn:
      corpus: s3://lake/treepairs/v1/corpus
      out: s3://lake/treepairs/v1/model
  - pairs:
      corpus: s3://lake/treepairs/v1/corpus
      model: s3://lake/treepairs/v1/model
      out: s3://lake/treepairs/v1/nearest
      knn: 10
