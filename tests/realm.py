"""A real MIT KDC on loopback. As a program, it runs a command in such a realm."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import eventually

NAME = "CREEL.TEST"
KRB5_CONF = """\
[libdefaults]
  default_realm = {name}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  {name} = {{
    kdc = 127.0.0.1:{port}
  }}
"""
KDC_CONF = """\
[realms]
  {name} = {{
    database_name = {folder}/database
    key_stash_file = {folder}/stash
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
  }}
[logging]
  default = FILE:{folder}/kdc.log
"""


class Realm:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.conf = folder, folder / "krb5.conf"
        for path, text in {self.conf: KRB5_CONF, folder / "kdc.conf": KDC_CONF}.items():
            path.write_text(text.format(name=NAME, port=self.port, folder=folder))
        # Nobody has a ticket until a test says so.
        self.env = {
            "KRB5_CONFIG": str(self.conf),
            "KRB5CCNAME": f"FILE:{folder}/no-ticket",
            "KRB5RCACHEDIR": str(folder),
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={self.conf}",
        }
        self.own_env = self.env | {
            "KRB5_KDC_PROFILE": str(folder / "kdc.conf"),
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
        }

    def run(self, *command: object) -> None:
        words = list(map(str, command))
        done = subprocess.run(words, env=self.own_env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def keytab(self, name: str, *principals: str) -> Path:
        """Adds the principals' present keys to a keytab, and makes those that are new."""
        path = self.folder / f"{name}.keytab"
        for principal in principals:
            self.run("kadmin.local", "-q", f"addprinc -randkey {principal}")
            self.run("kadmin.local", "ktadd", "-norandkey", "-k", path, principal)
        return path

    def kinit(self, principal: str, *flags: str) -> dict[str, str]:
        """Gives the variables of one who holds a ticket, and no key."""
        cache = Path(tempfile.mkdtemp(dir=self.folder)) / "ticket"
        keytab = self.keytab(cache.parent.name, principal)
        self.run("kinit", "-c", cache, "-kt", keytab, *flags, principal)
        keytab.unlink()
        cache.parent.chmod(0o755)
        return self.env | {"KRB5CCNAME": f"FILE:{cache}"}

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def running_realm() -> Iterator[Realm]:
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        realm = Realm(Path(folder))
        realm.run("kdb5_util", "create", "-s", "-P", os.urandom(16).hex())
        with subprocess.Popen(["krb5kdc", "-n"], env=realm.own_env) as kdc:
            try:
                eventually(realm.answers)
                yield realm
            finally:
                kdc.terminate()


if __name__ == "__main__":
    with running_realm() as started:
        keys = {"KRB5_KTNAME": str(started.keytab("manager", "rm/localhost"))}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | started.kinit("ada") | keys))
