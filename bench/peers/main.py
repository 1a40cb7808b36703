"""Measures Creel beside its peers. Usage: main.py FOLDER [PART...], in a network of its own."""

import json
import resource
import sys
from pathlib import Path

import report
from protocol import churn, latency, startup
from scale import scale
from spark import spark
from submissions import submissions
from support import Figures
from tasks import tasks
from waits import large, mixed

PARTS = {
    part.__name__: part
    for part in [large, mixed, spark, tasks, churn, latency, startup, submissions, scale]
}


def main() -> None:
    folder, names = Path(sys.argv[1]), sys.argv[2:] or list(PARTS)
    if unknown := set(names) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    folder.mkdir(parents=True, exist_ok=True)
    figures = Figures()
    for name in names:
        PARTS[name](figures)
        (folder / "repeats.json").write_text(json.dumps(figures.values, indent=1))
    print(report.tables(figures), *report.shortfalls(figures), sep="\n\n")
    report.draw(figures, folder / "peers.svg")


if __name__ == "__main__":
    main()
