"""Sums by key across a shuffle."""

from operator import add

from pyspark import SparkContext

with SparkContext() as context:
    pairs = context.parallelize(range(1000), 4).map(lambda number: (number % 3, number))
    print("sums", sorted(pairs.reduceByKey(add).collect()))
