"""A table of sentences as a corpus: TSV, CSV, JSON lines or Parquet."""

from mmtkit.datasets.tables.reading import read_table

__all__ = ["read_table"]
