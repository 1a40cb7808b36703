"""The figures as Markdown tables and as a chart. A peer counts with its best settings."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from protocol import LIVES_MS
from support import Figures


@dataclass
class Contest:
    measure: str
    title: str
    peer: str
    # How many times better Creel aims to be.
    goal: float | None
    more_is_better: bool = False


CONTESTS = [
    Contest("stream large", "Large-job load: large containers' wait, s", "YARN", 2),
    Contest("stream small", "Large-job load: small containers' wait, s", "YARN", None),
    Contest("stream memory", "Large-job load: memory in use, %", "YARN", 1, True),
    Contest("mixed large", "Mixed load: whole-node containers' wait, s", "YARN", 1),
    Contest("mixed small", "Mixed load: small containers' wait, s", "YARN", None),
    Contest("mixed memory", "Mixed load: memory in use, %", "YARN", 1, True),
    Contest("spark standalone", "Small Spark job, s", "Spark standalone", 1 / 0.75),
    Contest("spark plain", "Small Spark job without archives, s", "Spark standalone", None),
    Contest("spark equal", "Small Spark job without archives, equal settings, s", "YARN", 1),
    Contest("spark", "Small Spark job, each with its own settings, s", "YARN", 1 / 0.7),
    *(
        contest
        for life in LIVES_MS
        for contest in [
            Contest(
                f"containers {life}", f"{life} ms containers: ended a second", "YARN", 10, True
            ),
            Contest(f"cpu {life}", f"{life} ms containers: manager's CPU for each, µs", "YARN", 10),
            Contest(f"memory {life}", f"{life} ms containers: manager's memory, MB", "YARN", 10),
        ]
    ),
    Contest("grant", "Request to grant, 99th percentile, ms", "YARN", 10),
    Contest("grant median", "Request to grant, median, ms", "YARN", None),
    Contest("ready", "Start to ready, ms", "YARN", 20),
    Contest("tasks", "10,000 tasks: a second", "HyperQueue's hq", 1.5, True),
    Contest("tasks", "10,000 tasks: a second", "HyperQueue in Python", 3, True),
    Contest("tasks", "10,000 tasks: a second", "Bare loop", 0.6, True),
    Contest("few tasks", "500 tasks: a second", "Slurm", 10, True),
    Contest("few tasks", "500 tasks: a second", "Nomad", 10, True),
    Contest("submissions", "Submissions a second", "Slurm", 5, True),
    Contest("submissions", "Submissions a second", "Nomad", 5, True),
]
ALONE = {
    "tasks on two": "10,000 tasks on two nodes: a second",
    "lost nodes": "At 10,000 nodes and 100,000 containers: nodes dropped",
    "why": "`creel why`, ms",
    "jobs": "`creel jobs`, ms",
    "held cpu": "Manager's CPU, % of a core",
    "held memory": "Manager's memory, MB",
    "restart": "Restart to the first new grant, s",
    "restart whole": "Restart to every node and container back, s",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    extremes = f" ({number(min(values))}–{number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + extremes


@dataclass
class Result:
    contest: Contest
    ours: list[float]
    rival: str
    theirs: list[float]

    @property
    def times_better(self) -> float:
        ratio = median(self.ours) / median(self.theirs)
        return ratio if self.contest.more_is_better else 1 / ratio

    @property
    def falls_short(self) -> bool:
        return self.times_better < (self.contest.goal or 0)


def results(figures: Figures) -> list[Result]:
    def best(contest: Contest, family: str) -> tuple[str, list[float]]:
        systems = [it for it in figures.values[contest.measure].items() if it[0].startswith(family)]
        return (max if contest.more_is_better else min)(systems, key=lambda it: median(it[1]))

    def was_held(contest: Contest) -> bool:
        return any(it.startswith(contest.peer) for it in figures.values.get(contest.measure, {}))

    held = filter(was_held, CONTESTS)
    return [Result(it, best(it, "Creel")[1], *best(it, it.peer)) for it in held]


def tables(figures: Figures) -> str:
    lines = ["| Measure | Creel | Best of the peer | Its figure | Times better |"]
    lines.append("|---" * 5 + "|")
    for result in results(figures):
        cells = [result.contest.title, spread(result.ours), result.rival, spread(result.theirs)]
        lines.append(f"| {' | '.join(cells)} | {number(result.times_better)} |")
    lines += ["", "| Creel alone | Figure |", "|---|---|"]
    for measure, title in ALONE.items():
        if measure in figures.values:
            lines.append(f"| {title} | {spread(figures.values[measure]['Creel'])} |")
    return "\n".join(lines)


def shortfalls(figures: Figures) -> list[str]:
    return [
        f"Short of the goal of {it.contest.goal:.3g} times: {it.contest.title}, beside {it.rival}"
        for it in results(figures)
        if it.falls_short
    ]


def draw(figures: Figures, path: Path) -> None:
    shown = results(figures)[::-1]
    figure = Figure(figsize=(9, 1.2 + 0.32 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for row, result in enumerate(shown):
        ratio = result.times_better
        axes.barh(row, ratio - 1, left=1, color="#c4532d" if ratio < 1 else "#2d7d8c")
        axes.text(max(ratio, 1) * 1.1, row, number(ratio), va="center")
    labels = [f"{it.contest.title.rsplit(', ', 1)[0]} · {it.contest.peer}" for it in shown]
    axes.set_yticks(range(len(shown)), labels)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.12)
    axes.set_xlabel("Times better than the peer at its best")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
