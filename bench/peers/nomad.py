"""Nomad on one machine, with its Raft log on disk."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hadoop import free_port
from support import WITHOUT_CGROUPS, daemon, fetch, until

MHZ_A_SLOT = 100


def job(name: str, count: int = 1) -> dict[str, object]:
    task = {
        "Name": "true",
        "Driver": "raw_exec",
        "Config": {"command": "/bin/true"},
        "Resources": {"CPU": MHZ_A_SLOT, "MemoryMB": 16},
        "LogConfig": {"Disabled": True, "MaxFiles": 1, "MaxFileSizeMB": 1},
    }
    group = {"Name": "all", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}}
    return {"Job": {"ID": name, "Type": "batch", "TaskGroups": [group]}}


@contextmanager
def cluster(folder: Path, slots: int = 0) -> Iterator[str]:
    """Gives its URL. With no slots there is no node and no scheduler, and jobs only wait."""
    ports = {name: free_port() for name in ["http", "rpc", "serf"]}
    settings = {
        "data_dir": str(folder / "data"),
        "bind_addr": "127.0.0.1",
        "ports": ports,
        "advertise": dict.fromkeys(ports, "127.0.0.1"),
        "log_level": "error",
        "disable_update_check": True,
        "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
        "server": {"enabled": True, "bootstrap_expect": 1, "num_schedulers": 2 if slots else 0},
        "client": {
            "enabled": slots > 0,
            "network_interface": "lo",
            "cpu_total_compute": slots * MHZ_A_SLOT,
            "gc_max_allocs": 100_000,
            "gc_disk_usage_threshold": 100,
            # These would ask a cloud's metadata address.
            "options": {"fingerprint.denylist": "env_aws,env_azure,env_digitalocean,env_gce"},
        },
        "plugin": {"raw_exec": {"config": {"enabled": True}}},
    }
    (folder / "nomad.json").write_text(json.dumps(settings))
    url = f"http://127.0.0.1:{ports['http']}"
    command = [*WITHOUT_CGROUPS, "nomad", "agent", f"-config={folder}/nomad.json"]
    with daemon(command, folder / "nomad.log"):
        until("Nomad", lambda: fetch(f"{url}/v1/status/leader"), patience=60)
        if slots:
            until(
                "its node", lambda: [it["Status"] for it in fetch(f"{url}/v1/nodes")] == ["ready"]
            )
        yield url
