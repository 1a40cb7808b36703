"""An operator that runs an Airflow task as a Creel job. It needs the extra `airflow`."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, cast

from airflow.sdk import BaseHook, BaseOperator

from .client import Client
from .job import Job
from .shapes import JobOptions, Word


class CreelOperator(BaseOperator):  # type: ignore[misc]
    """Submits `command`, writes its output to the task's log, and fails with Creel's reason.

    A retry attaches to the job of an earlier try, unless that has failed. So with `retries`, a
    worker that dies costs no work. Stopping the task, or its timing out, kills the job.

    The job gets an empty folder and only `env`, since a worker's environment holds Airflow's
    secrets. `options` are those of `Client.submit`. `conn_id` names a connection whose host is
    the manager's URL and whose password is a token; without it, they are found as `creel` does.
    """

    template_fields = ("command", "env", "options")
    ui_color = "#d8eef0"

    def __init__(
        self,
        *,
        command: Sequence[Word],
        count: int = 1,
        env: Mapping[str, str] | None = None,
        options: JobOptions | None = None,
        conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if taken := {"key", "rerun_failed", "env"}.intersection(options or {}):
            raise ValueError(f"the operator sets {taken.pop()!r} itself; leave it out of options")
        self.command, self.count, self.env = command, count, env
        self.options, self.conn_id = options, conn_id
        self._running: tuple[Client, list[str]] | None = None

    def execute(self, context: Any) -> str:
        """Gives the job's id."""
        task, client = context["ti"], self._client()
        # Clearing a task raises its `max_tries`, so a cleared one starts afresh.
        run = [task.dag_id, task.task_id, task.run_id, task.map_index, task.max_tries]
        run.append(str(context["dag_run"].run_after))
        name = hashlib.sha256(json.dumps(run).encode()).hexdigest()[:32]
        keys = [f"airflow-{name}-{number}" for number in range(task.try_number, 0, -1)]
        self._running = client, keys
        job = _latest(client, keys)
        if job and job.first_seen["state"] not in ("failed", "killed"):
            self.log.info("Attached to Creel job %s, which an earlier try submitted", job.id)
        else:
            usual = {"name": f"{task.dag_id}.{task.task_id}", "scratch": True}
            own = {"key": keys[0], "env": self.env or {}}
            options = cast(JobOptions, {**usual, **(self.options or {}), **own})
            job = client.submit(self.command, count=self.count, **options)
            self.log.info("Submitted Creel job %s", job.id)
        for line in job.logs(follow=True):
            role = f"[{line.role}] " if self.count > 1 and line.role else ""
            self.log.info("%s%s", role, line.text.rstrip("\n"))
        return job.wait(progress=False).id

    def on_kill(self) -> None:
        # By key, since the signal may come before the submission's answer.
        if self._running and (job := _latest(*self._running)):
            job.kill(wait=False)

    def _client(self) -> Client:
        if self.conn_id is None:
            return Client()
        connection = BaseHook.get_connection(self.conn_id)
        if not connection.host or "://" not in connection.host:
            raise ValueError(
                f"the host of the connection {self.conn_id} is to be a whole URL, such as "
                "https://manager:8088"
            )
        return Client(connection.host, connection.password or "")


def _latest(client: Client, keys: list[str]) -> Job | None:
    return next(filter(None, map(client.find, keys)), None)
