"""Tells whoever waits how a job fares."""

import shutil
import sys
import time

from .shapes import JobInfo, Why

#: Without a terminal each report is a line, so they are kept few.
LINE_EVERY_S = 30


def is_watched() -> bool:
    """Whether a person is likely to see standard error: on a terminal, or in a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class Meter:
    def __init__(self) -> None:
        self._began = self._printed = time.monotonic()
        self._rewrites, self._reason, self._width = is_watched(), "", 0

    def show(self, job: JobInfo, why: Why) -> None:
        copies, now = job["progress"], time.monotonic()
        news = " ".join(why["message"].split())
        if copies and job["copies"] > 1 and job["state"] == "running" and not job["paused"]:
            news = f"{copies['succeeded']} of {job['copies']} done, {copies['failed']} failed, "
            news += f"{copies['running']} running"
        line = f"job {job['id']} ({job['name']}), {now - self._began:.0f}s: {news}"
        line = "".join(it if it.isprintable() else "?" for it in line)
        if self._rewrites:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = len(line)
        elif why["reason"] != self._reason or now - self._printed >= LINE_EVERY_S:
            print(line, file=sys.stderr, flush=True)
            self._reason, self._printed = why["reason"], now

    def close(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
