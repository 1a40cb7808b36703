"""HTTP to whichever manager leads."""

import http.client
import json
import os
import ssl
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from .errors import CreelError, Refused, Unreachable
from .login import Login

CONNECT_PATIENCE_S = 2.0
ANSWER_PATIENCE_S = 60.0
RETRY_EVERY_S = 0.25
MOST_IDLE = 8

Query = Mapping[str, str | int | None]
Answer = tuple[http.client.HTTPConnection, http.client.HTTPResponse]


class Silence(Exception):
    """The manager took the request, and has not answered in time."""


class Connection:
    def __init__(self, login: Login, patience_s: float) -> None:
        self.login, self.patience_s = login, patience_s
        self._managers = [urlsplit(url.strip()) for url in login.url.split(",")]
        if any(it.scheme not in ("http", "https") or not it.hostname for it in self._managers):
            raise ValueError(
                f"{login.url!r} is not a manager's address; write it like http://127.0.0.1:8088"
            )
        self._leader, self._has_answered, self._pid = 0, False, os.getpid()
        self._idle: list[http.client.HTTPConnection] = []
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.login, self.patience_s)

    def call(
        self,
        method: str,
        route: str,
        job: str = "",
        *,
        query: Query | None = None,
        body: object = None,
        may_repeat: bool = True,
        wait_s: float | None = None,
    ) -> Any:
        """With `wait_s`, gives None if the answer takes longer."""
        path = _path(route, job, query)
        try:
            socket, response = self._ask(method, path, body, may_repeat, wait_s)
        except Silence:
            return None
        try:
            answer = json.load(response)
        except (OSError, http.client.HTTPException, ValueError) as error:
            socket.close()
            raise self._unreachable(error) from None
        if len(self._idle) < MOST_IDLE:
            self._idle.append(socket)
        else:
            socket.close()
        return answer

    def lines(self, route: str, job: str, query: Query) -> Iterator[Any]:
        """Raises `ConnectionError` if the stream breaks or falls silent."""
        socket, response = self._ask("GET", _path(route, job, query), None, True, None)
        with closing(socket), response:
            try:
                yield from map(json.loads, response)
            except (OSError, http.client.HTTPException, ValueError) as error:
                raise ConnectionError(error) from None

    def _ask(
        self, method: str, path: str, body: object, may_repeat: bool, wait_s: float | None
    ) -> Answer:
        """A manager that was never there is reported at once; one that goes away is waited for."""
        data = None if body is None else json.dumps(body, allow_nan=False).encode()
        headers = {"Content-Type": "application/json"}
        if self.login.token:
            headers["Authorization"] = f"Bearer {self.login.secret}"
        deadline, tries = time.monotonic() + self.patience_s, 0
        while True:
            socket, may_have_acted = None, False
            try:
                socket = self._connect(may_reuse=may_repeat)
                socket.sock.settimeout(wait_s or ANSWER_PATIENCE_S)
                may_have_acted = True
                socket.request(method, path, data, headers)
                response = socket.getresponse()
                if response.status < 300:
                    self._has_answered = True
                    return socket, response
                may_have_acted = response.status == 500
                problem: Exception = self._refusal(response)
            except ssl.SSLCertVerificationError as error:
                raise CreelError(
                    f"{self.login.url} is not trusted ({error.verify_message}); use a whole token "
                    "from that cluster's `creel token create`"
                ) from None
            except (OSError, http.client.HTTPException) as error:
                is_slow = wait_s and may_have_acted and isinstance(error, TimeoutError)
                problem = Silence() if is_slow else self._unreachable(error)
            if socket:
                socket.close()
            tries += 1
            is_throttled = isinstance(problem, Refused) and problem.code == "too-many-requests"
            if isinstance(problem, Unreachable):
                _close_all(self._idle)
                self._leader = (self._leader + 1) % len(self._managers)
            elif not is_throttled:
                raise problem
            has_tried_all = is_throttled or tries > len(self._managers)
            is_hopeless = time.monotonic() > deadline or not (self._has_answered or is_throttled)
            if (may_have_acted and not may_repeat) or (has_tried_all and is_hopeless):
                raise problem
            time.sleep(RETRY_EVERY_S if has_tried_all else 0)

    def _connect(self, may_reuse: bool) -> http.client.HTTPConnection:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            _close_all(self._idle)
        try:
            if may_reuse and (idle := self._idle.pop()).sock:
                return idle
        except IndexError:
            pass
        manager = self._managers[self._leader]
        where = manager.netloc.rpartition("@")[2]
        socket = (
            http.client.HTTPSConnection(where, timeout=CONNECT_PATIENCE_S, context=self._trust)
            if manager.scheme == "https"
            else http.client.HTTPConnection(where, timeout=CONNECT_PATIENCE_S)
        )
        socket.connect()
        return socket

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return self.login.trust()

    def _refusal(self, response: http.client.HTTPResponse) -> CreelError:
        try:
            problem = json.load(response)
            code, message = problem["code"], problem["message"]
        except (ValueError, KeyError, TypeError):
            code = "not-creel"
            message = f"{self.login.url} answered {response.status}; is it a Creel manager?"
        if response.status in (500, 503):
            return Unreachable(message)
        if message.startswith("there is no such route") or "unknown field" in message:
            return Refused("the manager is too old for that; upgrade it", "manager-too-old")
        return Refused(message, code)

    def _unreachable(self, cause: Exception) -> Unreachable:
        return Unreachable(
            f"no manager answers at {self.login.url} ({cause}); start one with `creel up`, "
            "or set CREEL_URL"
        )


def _path(route: str, job: str, query: Query | None) -> str:
    given = urlencode({name: it for name, it in (query or {}).items() if it is not None})
    return "/api/v1" + route.format(id=quote(job, safe="")) + (f"?{given}" if given else "")


def _close_all(sockets: list[http.client.HTTPConnection]) -> None:
    closed = sockets[:]
    sockets.clear()
    for socket in closed:
        socket.close()
