"""The way in: submitting jobs, and finding them again."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from . import request, units
from .connection import Connection
from .errors import Refused
from .job import Job
from .login import Login
from .shapes import JobOptions, State, Word

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client:
    """Finds its manager and token as `creel` does: from the arguments, from CREEL_URL and
    CREEL_TOKEN, from what `creel login` saved, or from `creel up`.

    A manager that goes away is waited for, `patience` seconds at most. Threads may share a client.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = 120,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._connection = Connection(Login.find(url, token), patience)
        self.url = self._connection.login.url
        #: Laid over this process's environment for each job.
        self.env = dict(env or {})

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def submit(
        self,
        command: Sequence[Word],
        *,
        count: int = 1,
        indices: str | Iterable[int] | None = None,
        **options: Unpack[JobOptions],
    ) -> Job:
        """Starts `count` copies in this folder and environment, and returns without waiting."""
        part = None if indices is None else units.write_indices(indices)
        body = request.submission(request.words(command), count, part, options, self.env)
        answer = self._connection.call("POST", "/submissions", body=body)
        job = Job(self._connection, answer)
        has_failed = answer["repeated"] and answer["state"] in ("failed", "killed")
        if has_failed and options.get("rerun_failed"):
            return job.wait(check=False, progress=False).rerun(failed=not answer["gang"])
        return job

    def map(
        self, command: Sequence[Word], items: int | Iterable[Word], **options: Unpack[JobOptions]
    ) -> Job:
        """One job with a copy for each item, which replaces `{}` or else is the last argument.

        A number stands for `range(number)`. A plain range gives the copies its numbers as their
        indices; other items are indexed by their place.
        """
        words = request.words(command)
        if isinstance(items, str):
            raise TypeError("items are a list, a range or a number, and not one string")
        items = range(items) if isinstance(items, int) else items
        is_plain = isinstance(items, range) and items.step == 1 and items.start >= 0
        numbers = items if isinstance(items, range) and is_plain else None
        listed = None if is_plain else [str(item) for item in items]
        if not words or not (numbers or listed):
            raise ValueError("a sweep needs a command and at least one item")
        options.setdefault("name", os.path.basename(words[0]))
        each = request.for_each(words, listed)
        return self.submit(each, count=len(listed or [0]), indices=numbers, **options)

    def job(self, id: str | int) -> Job:
        """By its number or its application id."""
        info = self._connection.call("GET", "/jobs/{id}", str(id), query={"limit": 0})
        return Job(self._connection, info)

    def find(self, key: str) -> Job | None:
        """The job that you submitted with this key, or its latest rerun."""
        try:
            info = self._connection.call("GET", "/submissions", query={"key": key})
        except Refused as refusal:
            if refusal.code != "unknown-key":
                raise
            return None
        return Job(self._connection, info)

    def jobs(
        self, *, state: State | None = None, user: str | None = None, limit: int | None = None
    ) -> list[Job]:
        """Oldest first, ended ones too. `limit` keeps the newest so many."""
        query = {"state": state, "user": user, "limit": limit}
        listed = self._connection.call("GET", "/jobs", query=query)
        return [Job(self._connection, info) for info in listed]
