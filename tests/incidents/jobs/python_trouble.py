"""A PySpark job that does what its argument names."""

import random
import sys
import time

from pyspark import SparkContext


def spin(task: int) -> None:
    end = time.monotonic() + (70 if task == 0 else 0)
    while time.monotonic() < end:
        pass


def hoard(_task: object) -> list[int]:
    held = b"x" * (900 << 20)
    time.sleep(2)
    return [len(held)]


def regress(spark: SparkContext) -> None:
    from pyspark.mllib.classification import LogisticRegressionWithLBFGS
    from pyspark.mllib.linalg import SparseVector
    from pyspark.mllib.regression import LabeledPoint

    def point(seed: int) -> LabeledPoint:
        columns = random.Random(seed).sample(range(60_000), 3)
        return LabeledPoint(columns[0] % 2, SparseVector(60_000, dict.fromkeys(columns, 1.0)))

    points = spark.range(100_000, numSlices=20).map(point).cache()
    end = time.monotonic() + 60
    while time.monotonic() < end:
        LogisticRegressionWithLBFGS.train(points, iterations=10)


with SparkContext() as spark:
    match sys.argv[1]:
        case "skew":
            spark.range(4, numSlices=4).foreach(spin)
        case "regression":
            regress(spark)
        case "barrier-then-shuffle":
            spark.range(2, numSlices=2).barrier().mapPartitions(hoard).distinct().collect()
        case "barrier-result":
            spark.range(2, numSlices=2).barrier().mapPartitions(hoard).collect()
        case unknown:
            sys.exit(f"no such trouble: {unknown}")
