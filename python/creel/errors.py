"""What the client raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .job import Job
    from .shapes import Why


class CreelError(Exception):
    """The base of the others."""


class Unreachable(CreelError):
    """No manager answers, or none leads."""


class Refused(CreelError):
    """The manager said no, and changed nothing. `code` is stable, such as `forbidden`."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class JobFailed(CreelError):
    """A job ended without succeeding. `reason` and `remedy` are those of `creel why`."""

    def __init__(self, job: "Job", why: "Why") -> None:
        super().__init__(job, why)
        self.job, self.why = job, why
        self.reason, self.remedy = why["reason"], why["remedy"]

    def __str__(self) -> str:
        headline = f"job {self.job.id} ({self.job.name}) did not succeed: {self.reason}"
        return "\n".join([headline, self.why["message"], self.remedy]).rstrip()
