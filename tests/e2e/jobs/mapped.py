"""Says whether the driver's JVM and an executor's have mapped an archive of Spark's classes."""

from pathlib import Path

from pyspark import SparkContext


def how(pid):
    while Path(f"/proc/{pid}/comm").read_text() != "java\n":
        pid = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
    mapped = Path(f"/proc/{pid}/maps").read_text().splitlines()
    is_ours = any(it.endswith("classes.jsa") and "/lib/server/" not in it for it in mapped)
    return "maps" if is_ours else "loads"


with SparkContext() as context:
    (executor,) = context.parallelize(["self"], 1).map(how).collect()
    print(f"driver {how('self')}, executor {executor}")
