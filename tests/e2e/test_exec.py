"""`creel exec`: what a command finds inside a container, and that nothing of it outlasts that."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios

import pytest

from harness import CREEL, Client, eventually, processes_mentioning

HOG = "import time; kept = b'x' * (300 << 20); time.sleep(60)"


def test_a_command_has_the_copys_folder_environment_and_group(cluster, tmp_path):
    script = "cat /proc/self/cgroup; exec sleep 600"
    submit = ["run", "--detach", "--count=2", "--", "sh", "-c", script]
    job = cluster.creel(*submit, cwd=tmp_path).stdout.strip()
    assert "--index 0 or --index 1" in cluster.creel("exec", job, check=False).stderr
    inside = ["exec", job, "--index=1", "--"]
    done = cluster.creel(*inside, "sh", "-c", "echo $CREEL_INDEX; pwd -P >&2; exit 7", check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("1\n", f"{tmp_path}\n", 7)
    group = cluster.creel(*inside, "cat", "/proc/self/cgroup").stdout
    eventually(lambda: group in cluster.creel("logs", job).stdout)
    much = "0123456789" * 300_000
    assert cluster.creel(*inside, "cat", input=much).stdout == much
    assert cluster.creel(*inside, "true", input=much).stdout == ""
    missing = cluster.creel(*inside, "no-such-program", check=False)
    assert missing.returncode == 127 and "no-such-program" in missing.stderr


def test_a_terminal_has_a_size_and_passes_ctrl_c(cluster):
    job = cluster.detach("--", "sleep", "600")
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    os.set_blocking(ours, False)
    before, screen = termios.tcgetattr(ours), bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(ours, 4096))
        return text in screen

    script = "trap 'exit 3' INT; stty size; read word; echo got $word; while :; do sleep 0.1; done"
    command = [CREEL, "exec", job, "--", "sh", "-c", script]
    shell = subprocess.Popen(command, env=cluster.env, stdin=theirs, stdout=theirs, stderr=theirs)
    cluster.spawned.append(shell)
    eventually(lambda: shows(b"31 97"))
    os.write(ours, b"hello\r")
    eventually(lambda: shows(b"got hello"))
    os.write(ours, b"\x03")
    assert shell.wait(30) == 3
    assert termios.tcgetattr(ours) == before


@pytest.mark.parametrize("cgroups", ["on", "off"])
def test_it_ends_with_its_caller_or_container_and_shares_the_limit(daemons, tmp_path, cgroups):
    daemons.start_manager()
    daemons.add_agent(
        "node", "--memory=2g", **({"CREEL_CGROUPS": "off"} if cgroups == "off" else {})
    )
    job, marker = daemons.detach("--memory=128m", "--", "sleep", "600"), f"{tmp_path}/marker"
    log = tmp_path / "exec.txt"

    def enter():
        log.write_text("")
        script = "export MARK=$0/marker; setsid sleep 600 & echo in; wait"
        caller = daemons.spawn(CREEL, "exec", job, "--", "sh", "-c", script, tmp_path, log=log)
        eventually(lambda: log.read_text() and processes_mentioning(marker))
        return caller

    enter().kill()
    eventually(lambda: not processes_mentioning(marker))
    caller = enter()
    daemons.creel("exec", job, "--", sys.executable, "-c", HOG, check=False)
    assert daemons.ending(job)["reason"] == "killed-for-memory"
    assert caller.wait(30) == 137
    eventually(lambda: not processes_mentioning(marker))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_it_runs_as_the_jobs_user_even_for_an_administrator(daemons, open_folder):
    daemons.start_manager()
    daemons.add_agent("node", "--memory=2g", within=open_folder)
    token = daemons.creel("token", "create", "nobody").stdout
    nobody = Client(daemons.env | {"CREEL_TOKEN": token})
    job = nobody.detach("--scratch", "--", "sleep", "600")
    for client in (nobody, daemons):
        said = client.creel("exec", "--tty", job, "--", "sh", "-c", "id -un; stat -c %U $(tty)")
        assert said.stdout.split() == ["nobody", "nobody"]
