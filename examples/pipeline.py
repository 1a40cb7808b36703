"""`python pipeline.py FOLDER` runs four steps. If one fails, mend it and run this again."""

import sys
from pathlib import Path
from typing import Any

import creel

work, steps = Path(sys.argv[1]).resolve(), Path(__file__).resolve().parent / "jobs/sales.py"
python = [sys.executable, str(steps)]
spark = ["spark-submit", "--master=yarn", "--num-executors=1", "--executor-memory=600m", str(steps)]


def once(name: str, **options: Any) -> dict[str, Any]:
    """A step that has succeeded is not run again; one that failed, only in its failed copies."""
    return {"name": name, "key": name, "rerun_failed": True, **options}


with creel.local_cluster(memory="8g", cores=10, dir=work / "cluster") as cluster:
    ingest = cluster.submit([*python, "ingest", work], **once("ingest"))
    table = cluster.submit([*spark, "table", work], **once("table", after=ingest, memory="2g"))
    sweep = cluster.map([*python, "fit", work], 200, **once("fit", after=table, max_running=10))
    report = cluster.submit([*python, "report", work], **once("report", after=sweep))
    try:
        for step in (ingest, table, sweep, report):
            step.wait()
    except creel.JobFailed as failure:
        sys.exit(str(failure))
    print(report.output(), end="")
