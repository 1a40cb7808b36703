"""Images under cgroup v2, on the packaged services."""

import shutil
from pathlib import Path

from guest import PATIENCE

from harness import eventually
from images import host_layer, layer, write_layout

IMAGE = "--image oci:/media/image:v1"


def test_a_container_stays_in_its_cgroup_and_outlives_a_restart_of_the_agent(boot, tmp_path):
    write_layout(tmp_path / "image", [host_layer(), layer({"greeting": "hello"})])
    host = boot(image=tmp_path / "image", runc=Path(shutil.which("runc") or "/usr/sbin/runc"))
    host.run("install /media/runc /usr/sbin/runc")
    host.set_up_cluster("creel.deb")

    limit = "cat /sys/fs/cgroup$(tail -c +4 /proc/self/cgroup)/memory.max"
    job = host.start(f"id -un; {limit}; sleep 60; cat /greeting", f"{IMAGE} --memory 96m")
    eventually(lambda: str(96 << 20) in host.creel(f"logs {job}"), PATIENCE)
    host.run("systemctl restart creel-agent")
    host.await_node()
    assert host.ending(job)["reason"] == "succeeded"
    assert host.creel(f"logs {job}").endswith(f"begun\nada\n{96 << 20}\nhello")

    hog = host.submit("head -c 200M /dev/zero | tail -c 200M", f"{IMAGE} --memory 64m")
    assert host.ending(hog)["reason"] == "killed-for-memory"
    host.assert_takes_work()
