"""Reads a file in HDFS after some seconds, on a new connection of its driver and in a task."""

import os
import pwd
import sys
import time

from pyspark import SparkContext

with SparkContext() as context:
    path, seconds = sys.argv[1:3]
    print("started", flush=True)
    time.sleep(int(seconds))
    found = context.textFile(path, 1).map(
        lambda line: f"{pwd.getpwuid(os.getuid())[0]} read {line}"
    )
    print(found.first())
