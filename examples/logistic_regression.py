"""Trains MLlib's logistic regression on generated sparse data: three non-zeros a row."""

import random
from collections.abc import Iterator

from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import SparseVector
from pyspark.sql import SparkSession

FEATURES = 2_000
PARTITIONS = 4
ROWS_PER_PARTITION = 10_000


def rows(seed: int) -> Iterator[tuple[float, SparseVector]]:
    """A row is positive when most of its features are even, which the model has to find out."""
    generator = random.Random(seed)
    for _ in range(ROWS_PER_PARTITION):
        indices = sorted(generator.sample(range(FEATURES), 3))
        label = float(sum(index % 2 == 0 for index in indices) >= 2)
        yield label, SparseVector(FEATURES, indices, [1.0] * 3)


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    generated = spark.sparkContext.parallelize(range(PARTITIONS), PARTITIONS).flatMap(rows)
    data = spark.createDataFrame(generated, ["label", "features"]).cache()
    training, held_out = data.randomSplit([0.8, 0.2], seed=1)
    model = LogisticRegression(maxIter=10, regParam=0.01).fit(training)
    accuracy = model.evaluate(held_out).accuracy
    print(f"Trained on {training.count():,} rows of {FEATURES:,} features.")
    print(f"Accuracy on the rows held out: {accuracy:.1%}")
    spark.stop()


if __name__ == "__main__":
    main()
