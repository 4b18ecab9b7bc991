# Each order's five nearest orders. The records are synthetic: `python jobs/synthetic_orders.py` writes them.
# Paths are relative to the folder that you run this from.
steps:
  - ingest:
      sources: demo/orders.jsonl
      out: demo/corpus
      fields:
        placed: {weight: 0.1}  # when an order was placed says little about it
  - pairs:
      corpus: demo/corpus
      out: demo/neighbours
      knn: 5
  - export:
      result: demo/neighbours
      file: demo/neighbours.csv
