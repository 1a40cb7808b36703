"""Starts real clusters for tests, and drives them as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
CREEL = os.environ.get("CREEL_BINARY", str(REPO / "target/debug/creel"))
JOBS = REPO / "tests/e2e/jobs"
BIN = Path(sys.executable).parent

# Small JVMs that start fast on a busy machine.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SMALL_SPARK = {
    "spark.driver.memory": "600m",
    "spark.executor.memory": "600m",
    "spark.executor.instances": "2",
    "spark.ui.enabled": "false",
    "spark.driver.defaultJavaOptions": QUICK_JVM,
    "spark.executor.defaultJavaOptions": QUICK_JVM,
}


def clean_environment(home):
    """Ours without any cluster's settings, and with Creel's own files kept under `home`."""
    inherited = ("CREEL_URL", "CREEL_TOKEN", "HADOOP_", "YARN_", "SPARK_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
    return kept | {
        "PATH": f"{BIN}:{Path(CREEL).parent}:{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "XDG_CACHE_HOME": str(home / "cache"),
        "XDG_CONFIG_HOME": str(home / "config"),
        "XDG_STATE_HOME": str(home / "state"),
    }


def as_user(name="nobody", group="nogroup"):
    """The words that make a command run as that user. Only root can."""
    return ["setpriv", f"--reuid={name}", f"--regid={group}", "--clear-groups"]


def eventually(probe, seconds=30):
    """Gives the first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)
    return value


def class_archives(folder):
    """`Path.glob` fails on a folder that a node removes meanwhile."""
    return [Path(at, "classes.jsa") for at, _, names in os.walk(folder) if "classes.jsa" in names]


def processes_mentioning(text):
    """The ids of live processes with `text` in their command line or environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            seen = (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
        except OSError:
            continue
        if str(text).encode() in seen:
            found.append(int(process.name))
    return found


class Client:
    """Runs `creel` and `spark-submit` in one environment, after `prefix` if there is one."""

    def __init__(self, env, prefix=()):
        self.env = env
        self.prefix = list(prefix)
        self.spawned = []

    def run(self, *command, check=True, timeout=300, **options):
        options.setdefault("env", self.env)
        words = [*self.prefix, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
        assert not check or done.returncode == 0, f"{words}\n{done.stdout}\n{done.stderr[-8000:]}"
        return done

    def spawn(self, *command, log, **options):
        options.setdefault("env", self.env)
        with open(log, "a") as output:
            words = [*self.prefix, *map(str, command)]
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )
        self.spawned.append(process)
        return process

    def creel(self, *arguments, **options):
        return self.run(CREEL, *arguments, **options)

    def json(self, command, *arguments):
        return json.loads(self.creel(command, "--json", *arguments).stdout)

    def detach(self, *arguments):
        return self.creel("run", "--detach", *arguments).stdout.strip()

    def job(self, job):
        return self.json("job", job)

    def await_state(self, job, state, seconds=30):
        return eventually(lambda: (it := self.job(job))["state"] == state and it, seconds)

    def spark_command(self, *arguments, conf=None, program="spark-submit"):
        settings = SMALL_SPARK | (conf or {})
        flags = [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
        return [program, "--master", "yarn", *flags, *arguments]

    def spark(self, *arguments, conf=None, **options):
        return self.run(*self.spark_command(*arguments, conf=conf), **options)


class Cluster(Client):
    """A `creel up` in the background."""

    def __init__(self, home, *flags):
        super().__init__(clean_environment(home))
        self.home, self.dir, self.flags = home, home / "cluster", flags
        self.log = home / "up.log"
        self.start()

    def start(self):
        (self.dir / "url").unlink(missing_ok=True)
        self.process = self.spawn(CREEL, "up", "--dir", self.dir, *self.flags, log=self.log)
        eventually(lambda: (self.dir / "url").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.env |= self.json("env", "--dir", self.dir)
        self.url = self.env["CREEL_URL"]

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.wait(60)

    def close(self):
        """Checks the books, as after every test, and stops."""
        for process in self.spawned:
            if process is not self.process:
                process.kill()
        if self.process.poll() is None:
            audit = self.creel("audit", check=False)
            self.stop()
            assert audit.returncode == 0, audit.stdout + audit.stderr
        assert "panicked" not in self.log.read_text(), self.log.read_text()

    def manager_pid(self):
        return int((self.dir / "manager.pid").read_text())

    def charged_mb(self):
        return sum(node["running"]["memory_mb"] for node in self.json("nodes"))
