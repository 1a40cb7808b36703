"""Holds its executors and does nothing, until it is killed."""

import time

from pyspark import SparkContext

with SparkContext():
    time.sleep(900)
