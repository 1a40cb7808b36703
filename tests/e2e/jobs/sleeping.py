"""Runs two tasks that touch a file each in the given folder and go on until it has `release`."""

import sys
import time
from pathlib import Path

from pyspark import SparkContext

folder = Path(sys.argv[1])


def hold(index):
    (folder / f"task{index}").touch()
    while not (folder / "release").exists():
        time.sleep(0.1)
    return index + 1


with SparkContext() as context:
    print("total", context.parallelize(range(2), 2).map(hold).sum())
