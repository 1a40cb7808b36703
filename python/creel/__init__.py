"""Submit, follow, explain and change jobs on a Creel cluster."""

from .client import Client
from .errors import CreelError, JobFailed, Refused, Unreachable
from .job import Job, Output
from .local import local_cluster
from .shapes import Finding, JobDetail, JobInfo, JobOptions, Progress, Why

__all__ = [
    "Client",
    "CreelError",
    "Finding",
    "Job",
    "JobDetail",
    "JobFailed",
    "JobInfo",
    "JobOptions",
    "Output",
    "Progress",
    "Refused",
    "Unreachable",
    "Why",
    "local_cluster",
]
