# Keeps each order's ten nearest orders in a Delta table, computing only what the day's changes call for.
# "v1" pins the fields and the model, which retraining.yaml has made.
summaries: s3://lake/treepairs/summaries/nightly
steps:
  - ingest:
      sources: s3://lake/orders
      out: s3://lake/treepairs/v1/corpus
      append: true
      on_error: quarantine  # a bad row is set aside and reported, and does not stop the night
  - pairs:
      corpus: s3://lake/treepairs/v1/corpus
      model: s3://lake/treepairs/v1/model
      out: s3://lake/treepairs/v1/nearest
      knn: 10
  - export:
      result: s3://lake/treepairs/v1/nearest
      file: s3://lake/nearest_orders
      format: delta
  - clean: {path: "s3://lake/treepairs/v1/corpus", keep_days: 7}
  - clean: {path: "s3://lake/treepairs/v1/nearest", keep_days: 7}
