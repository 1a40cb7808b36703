"""Finds the manager, the token and whom to trust, by the rules of the `creel` command."""

import base64
import json
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from .errors import CreelError

DEFAULT_URL = "http://127.0.0.1:8088"
LOGIN_VERSION = 1


@dataclass(frozen=True)
class Login:
    #: One manager, or a leader and its standbys with commas between.
    url: str
    token: str = field(repr=False)

    @classmethod
    def find(cls, url: str | None, token: str | None) -> "Login":
        saved_url, saved_token = _saved()
        url = url or os.environ.get("CREEL_URL") or saved_url or _url_of_up() or DEFAULT_URL
        url = url.strip().rstrip("/")
        if token is None:
            # A saved token goes only to the cluster that it was saved for.
            token = os.environ.get("CREEL_TOKEN") or (saved_token if saved_url == url else "")
        return cls(url, token.strip())

    @property
    def secret(self) -> str:
        return self.token.partition(".")[0]

    def trust(self) -> ssl.SSLContext:
        """Only the cluster's own authority, if the token carries one; or else the system's."""
        authority = self.token.partition(".")[2]
        if not authority:
            return ssl.create_default_context()
        try:
            return ssl.create_default_context(cadata=base64.urlsafe_b64decode(authority + "=="))
        except (ValueError, ssl.SSLError) as error:
            raise CreelError("the token is damaged; copy all of it again") from error


def _folder(variable: str, usual: str) -> Path:
    given = Path(os.environ.get(variable, ""))
    return (given if given.is_absolute() else Path.home() / usual) / "creel"


def _saved() -> tuple[str, str]:
    file = _folder("XDG_CONFIG_HOME", ".config") / "login.json"
    try:
        login = json.loads(file.read_bytes())
        if login["version"] > LOGIN_VERSION:
            raise CreelError(f"a newer Creel wrote {file}; run `creel login` again")
        return login["url"], login.get("token") or ""
    except OSError:
        return "", ""
    except (ValueError, KeyError, TypeError) as error:
        raise CreelError(f"{file} is damaged; run `creel login` again") from error


def _url_of_up() -> str:
    try:
        return (_folder("XDG_STATE_HOME", ".local/state") / "url").read_text().strip()
    except OSError:
        return ""
