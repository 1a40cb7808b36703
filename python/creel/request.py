"""Turns a command and its options into the body of a submission."""

import os
import shlex
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import units
from .job import Job
from .shapes import JobName, JobOptions, Word

#: Every copy is sent all the items, so they have to be few.
MOST_ITEM_BYTES = 100_000
PLACEHOLDER = "{}"
AS_THEY_ARE = [
    "name",
    "queue",
    "gang",
    "priority",
    "preemptible",
    "spread",
    "label",
    "hosts",
    "retries",
    "growth",
    "end_stalls",
]
NEEDS = {"webhook_on": "webhook", "rerun_failed": "key", "mounts": "image"}


def words(command: Sequence[Word]) -> list[str]:
    if isinstance(command, str | bytes):
        raise TypeError(
            "no shell reads a command, so give a list of words, such as ['sh', '-c', 'a | b']"
        )
    return [str(word) for word in command]


def for_each(command: list[str], items: list[str] | None) -> list[str]:
    """Has a copy run the command on its own item, or without items on its index.

    The shell is given only quoted words, and an item only ever as a parameter.
    """
    if sum(len(item.encode()) + 1 for item in items or []) > MOST_ITEM_BYTES:
        raise ValueError(
            f"a sweep's items take at most {MOST_ITEM_BYTES} bytes; put them in a file, and "
            "map over the numbers of its lines"
        )
    if not any(PLACEHOLDER in word for word in command):
        command = [*command, PLACEHOLDER]
    item = '"$CREEL_INDEX"' if items is None else '"$1"'
    quoted = (
        item.join(shlex.quote(part) if part else "" for part in word.split(PLACEHOLDER)) or "''"
        for word in command
    )
    script = "exec " + " ".join(quoted)
    if items is None:
        return ["sh", "-c", script]
    return ["sh", "-c", f'shift "$CREEL_INDEX"; {script}', "sh", *items]


def submission(
    command: list[str],
    copies: int,
    indices: str | None,
    options: JobOptions,
    cluster_environment: Mapping[str, str],
) -> dict[str, Any]:
    given: dict[str, Any] = {name: it for name, it in options.items() if it is not None}
    if unknown := sorted(options.keys() - JobOptions.__annotations__.keys()):
        known = ", ".join(sorted(JobOptions.__annotations__))
        raise TypeError(f"a job has no option {unknown[0]!r}; it has {known}")
    if given.get("webhook_on", "end") not in ("end", "failure"):
        raise ValueError("webhook_on is 'end' or 'failure'")
    for option, needed in NEEDS.items():
        if given.get(option) and needed not in given:
            raise ValueError(f"{option} has no effect without {needed}")
    is_scratch = given.get("scratch", False) or "image" in given
    inherited = {} if is_scratch else {**os.environ, **cluster_environment}
    # The job's environment is stored, and a token should not be.
    inherited.pop("CREEL_TOKEN", None)
    inherited = {name: it for name, it in inherited.items() if _is_text(name + it)}
    directory = given.get("directory", None if is_scratch else ".")
    extras = {**given.get("resources", {}), "gpu": given.get("gpus", 0)}
    job = {name: given[name] for name in AS_THEY_ARE if name in given} | {
        "command": command,
        "copies": copies,
        "environment": inherited | {name: str(it) for name, it in given.get("env", {}).items()},
        "directory": directory and os.path.abspath(directory),
        "resources": {
            "memory_mb": units.mebibytes(given.get("memory", "512m")),
            "millicores": units.millicores(given.get("cores", 1)),
            "extras": {name: count for name, count in extras.items() if count},
        },
    }
    body = {
        "job": job,
        "indices": indices,
        "after": _names(given.get("after", [])),
        "after_any": _names(given.get("after_any", [])),
        "max_running": given.get("max_running"),
        "right_size": given.get("right_size"),
        # So that a request whose answer was lost can always be sent again.
        "key": given.get("key", str(uuid.uuid4())),
    }
    if "time_limit" in given:
        job["time_limit_ms"] = units.milliseconds(given["time_limit"])
    if "stall_after" in given:
        body["stall_after_ms"] = units.milliseconds(given["stall_after"])
    if "image" in given:
        body["image"] = {"reference": given["image"], "mounts": given.get("mounts", [])}
    if "webhook" in given:
        only_failures = given.get("webhook_on") == "failure"
        body["webhook"] = {"url": given["webhook"], "only_failures": only_failures}
    return body


def _names(jobs: JobName | Iterable[JobName]) -> list[str]:
    several = [jobs] if isinstance(jobs, Job | str | int) else jobs
    return [job.application_id if isinstance(job, Job) else str(job) for job in several]


def _is_text(text: str) -> bool:
    """Python reads bytes that are not UTF-8 as lone surrogates."""
    return text.isascii() or not any("\ud800" <= it <= "\udfff" for it in text)
