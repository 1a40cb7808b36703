"""Trains a small XGBoost model on as many workers as the argument says."""

import sys

from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from xgboost.spark import SparkXGBClassifier

spark = SparkSession.builder.getOrCreate()
rows = [(Vectors.dense([n % 7, n % 11]), int(n % 7 > 3)) for n in range(600)]
trainer = SparkXGBClassifier(num_workers=int(sys.argv[1]), n_estimators=5)
model = trainer.fit(spark.createDataFrame(rows, ["features", "label"]))
print("TRAINED", model.get_booster().num_boosted_rounds(), "rounds")
spark.stop()
