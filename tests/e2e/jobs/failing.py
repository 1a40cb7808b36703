"""Fails in its own code, once Spark has started."""

from pyspark import SparkContext

context = SparkContext()
raise ValueError(f"the ledger is off by {context.defaultParallelism * 21}")
