"""Sizes, times and indices, as the command line takes them and as the API does."""

import itertools
import math
import re
from collections.abc import Iterable
from datetime import timedelta

from .shapes import Duration

NUMBER = r"(\d+(?:\.\d*)?|\.\d+)\s*"
MEBIBYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}
MILLISECONDS = {
    name: length
    for names, length in [
        ("ms msec", 1),
        ("s sec secs second seconds", 1000),
        ("m min mins minute minutes", 60_000),
        ("h hr hrs hour hours", 3_600_000),
        ("d day days", 86_400_000),
        ("w week weeks", 604_800_000),
    ]
    for name in names.split()
}


def mebibytes(size: str) -> int:
    found = re.fullmatch(NUMBER + "([kmgt])i?b?", str(size).strip().lower())
    if not found:
        raise ValueError(f"{size!r} is not a size with a unit, such as '512m' or '4g'")
    return math.ceil(float(found[1]) * MEBIBYTES[found[2]])


def millicores(cores: float) -> int:
    return round(float(cores) * 1000)


def milliseconds(time: Duration) -> int:
    if isinstance(time, timedelta):
        return round(time.total_seconds() * 1000)
    text, part = str(time).strip().lower(), NUMBER + r"([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    if not parts or any(unit not in MILLISECONDS for _, unit in parts):
        raise ValueError(f"{time!r} is not a timedelta or a time with a unit, such as '10m'")
    return round(sum(float(number) * MILLISECONDS[unit] for number, unit in parts))


def write_indices(indices: str | Iterable[int]) -> str:
    if isinstance(indices, str):
        return indices
    if isinstance(indices, range) and indices.step == 1 and indices:
        return f"{indices[0]}-{indices[-1]}"
    runs = itertools.groupby(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0])
    members = ([index for _, index in run] for _, run in runs)
    return ",".join(f"{run[0]}-{run[-1]}" for run in members)


def read_indices(text: str | None) -> list[int]:
    ranges = (part.split("-") for part in (text or "").split(",") if part)
    return [index for ends in ranges for index in range(int(ends[0]), int(ends[-1]) + 1)]
