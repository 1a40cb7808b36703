"""Trains XGBoost with two workers, which need each other throughout."""

from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from xgboost.spark import SparkXGBClassifier

spark = SparkSession.builder.getOrCreate()
rows = [(Vectors.dense(number % 10, number % 7), int(number % 10 > 4)) for number in range(400)]
data = spark.createDataFrame(rows, ["features", "label"])
model = SparkXGBClassifier(num_workers=2, n_estimators=3).fit(data)
print("wrong", model.transform(data).where("label != prediction").count())
spark.stop()
