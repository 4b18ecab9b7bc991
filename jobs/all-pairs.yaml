# Once: the distance between every two orders of one label, as a Zarr array that `treepairs.load` opens.
summaries: s3://lake/treepairs/summaries/all-pairs
steps:
  - ingest:
      sources: s3://lake/orders
      out: s3://lake/treepairs/once/corpus
      where: label = 'baker'
  - pairs:
      corpus: s3://lake/treepairs/once/corpus
      out: s3://lake/treepairs/once/matrix
