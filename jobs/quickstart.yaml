# Learns what sets shoppers apart, finds each order's ten nearest orders, and reports on them.
# The records are synthetic: `python jobs/synthetic_orders.py` writes them.
# Paths are relative to the folder that you run this from.
steps:
  - ingest: {sources: demo/orders.jsonl, out: demo/corpus}
  - learn: {corpus: demo/corpus, out: demo/model}
  - pairs: {corpus: demo/corpus, model: demo/model, out: demo/orders, knn: 10}
  - export: {result: demo/orders, file: demo/neighbours.csv}
  - annotate: {result: demo/orders, file: demo/answers.parquet}
  - report: {result: demo/orders, out: demo/report.html}
