"""Applies a pandas UDF from a module that only the image has."""

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf

spark = SparkSession.builder.getOrCreate()


@pandas_udf("long")
def priced(amounts: pd.Series) -> pd.Series:
    import tariffs

    return amounts * tariffs.RATE


print("total", spark.range(100).select(priced("id").alias("price")).groupBy().sum().first()[0])
spark.stop()
