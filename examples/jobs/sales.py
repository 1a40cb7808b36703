"""The steps of `pipeline.py`: made-up sales of 200 shops, and each shop's trend."""

import csv
import random
import statistics
import sys
from pathlib import Path

SHOPS, DAYS = 200, 60


def ingest(work: Path) -> None:
    noise = random.Random(1)
    with open(work / "sales.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["shop", "day", "amount"])
        for shop in range(SHOPS):
            for day in [*range(DAYS)] * 3:
                rows.writerow([shop, day, round(noise.gauss(100 + day * shop / 10, 1), 2)])


def table(work: Path) -> None:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.appName("daily sales").getOrCreate()
    sales = spark.read.csv(
        f"file://{work}/sales.csv", "shop int, day int, amount double", header=True
    )
    daily = spark.sql("select shop, day, sum(amount) total from {sales} group by all", sales=sales)
    daily.write.parquet(f"file://{work}/daily", mode="overwrite")


def fit(work: Path, shop: str) -> None:
    from pyarrow import parquet

    files = (work / "daily").glob("*.parquet")
    rows = [row for file in files for row in parquet.ParquetFile(file).read().to_pylist()]
    own = [(row["day"], row["total"]) for row in rows if row["shop"] == int(shop)]
    trend = statistics.linear_regression(*zip(*own, strict=True)).slope
    (work / "trends").mkdir(exist_ok=True)
    (work / "trends" / shop).write_text(str(trend))


def report(work: Path) -> None:
    trends = {file.name: float(file.read_text()) for file in (work / "trends").iterdir()}
    best = max(trends, key=trends.__getitem__)
    print(f"Of {len(trends)} shops, {best} grows fastest: by {trends[best]:.1f} a day")


if __name__ == "__main__":
    step, folder, *rest = sys.argv[1:]
    globals()[step](Path(folder), *rest)
