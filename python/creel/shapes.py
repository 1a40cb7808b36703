"""The manager's answers as typed dictionaries, and what a job may ask for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypedDict, Union

if TYPE_CHECKING:
    from .job import Job

State = Literal["waiting", "running", "succeeded", "failed", "killed"]
Duration = str | timedelta
Word = str | int | float | os.PathLike[str]
JobName = Union["Job", str, int]


class Resources(TypedDict):
    memory_mb: int
    millicores: int


class Progress(TypedDict):
    succeeded: int
    failed: int
    running: int
    waiting: int
    cancelled: int


class Finding(TypedDict):
    code: str
    severity: Literal["critical", "warning", "info"]
    message: str
    evidence: list[str]
    fix: str


class Why(TypedDict):
    reason: str
    message: str
    remedy: str
    expected_start_ms: int | None
    blocked_by: list[str]
    findings: list[Finding]


class Step(TypedDict):
    id: str
    name: str | None
    state: State | None


class JobInfo(TypedDict):
    id: str
    application_id: str
    name: str
    user: str
    queue: str
    kind: str
    state: State
    submitted_ms: int
    started_ms: int | None
    finished_ms: int | None
    resources: Resources
    copies: int
    gang: bool
    priority: int
    time_limit_ms: int | None
    containers: int
    peak_container_mb: int
    exit_code: int | None
    paused: bool
    waits_for: int
    max_running: int | None
    rerun_of: str | None
    progress: Progress | None


class JobDetail(JobInfo):
    after: list[Step]
    after_any: list[Step]
    indices: str | None
    failed_indices: str | None
    command: list[str] | None
    directory: str | None


class JobOptions(TypedDict, total=False):
    """As the flags of `creel run`, with the same defaults."""

    name: str
    queue: str
    memory: str
    cores: float
    gpus: int
    resources: Mapping[str, int]
    gang: bool
    priority: int
    time_limit: Duration
    preemptible: bool
    spread: bool
    label: str
    hosts: Sequence[str]
    retries: int
    growth: bool
    right_size: bool
    end_stalls: bool
    stall_after: Duration
    after: JobName | Iterable[JobName]
    after_any: JobName | Iterable[JobName]
    max_running: int
    key: str
    #: If the job with this key has failed, run again what it left undone.
    rerun_failed: bool
    webhook: str
    webhook_on: Literal["end", "failure"]
    #: Added to this process's environment or, with `scratch`, all that the job is given.
    env: Mapping[str, str]
    directory: str | os.PathLike[str]
    scratch: bool
    #: Implies `scratch`.
    image: str
    mounts: Sequence[str]
