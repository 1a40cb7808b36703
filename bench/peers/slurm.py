"""Slurm on one machine, set up as its guide to high throughput advises."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hadoop import free_port, is_listening
from support import WITHOUT_CGROUPS, daemon, run, until

SETTINGS = """\
ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
SlurmdParameters=config_overrides
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters={scheduling}
MaxJobCount=1000000
MaxArraySize=100000
NodeName=node NodeAddr=127.0.0.1 NodeHostname={host} CPUs={slots}
PartitionName=all Nodes=node Default=YES
"""


@contextmanager
def cluster(folder: Path, slots: int = 0) -> Iterator[dict[str, str]]:
    """Gives its clients' environment. With no slots there is no node, and jobs only wait."""
    port, key = free_port(), folder / "munge.key"
    settings = SETTINGS.format(
        folder=folder,
        host=socket.gethostname(),
        controller_port=port,
        node_port=free_port(),
        slots=max(slots, 1),
        scheduling="batch_sched_delay=0,sched_min_interval=0" if slots else "defer",
    )
    (folder / "slurm.conf").write_text(settings)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    key.write_bytes(secrets.token_bytes(128))
    key.chmod(0o600)
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    munge = [f"--{name}-file={folder}/munge.{name}" for name in ["key", "pid", "seed", "log"]]
    with ExitStack() as daemons:

        def start(*command: str) -> None:
            daemons.enter_context(daemon([*WITHOUT_CGROUPS, *command], folder / "slurm.log", env))

        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge)
        until("munged", (folder / "munge.socket").exists)
        start("slurmctld", "-D")
        until("slurmctld", lambda: is_listening(port))
        if slots:
            start("slurmd", "-D", "-N", "node")
            until("slurmd", lambda: run(["sinfo", "-ho", "%t"], env).strip() == "idle", patience=30)
        yield env


@contextmanager
def rest_api(folder: Path, env: dict[str, str]) -> Iterator[Path]:
    address = folder / "rest.socket"
    command = ["slurmrestd", "-a", "rest_auth/local", "-s", "openapi/v0.0.38", f"unix:{address}"]
    with daemon(command, folder / "rest.log", env | {"SLURMRESTD_SECURITY": "disable_user_check"}):
        until("slurmrestd", address.exists, patience=20)
        yield address
