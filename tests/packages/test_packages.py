"""Each package, installed outside the checkout, runs Spark for a user who is not root."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pyspark
import pytest

from harness import JOBS, REPO, Client, as_user

PACKAGES = REPO / "target/packages"
IS_ROOT = os.geteuid() == 0
NOBODY = 65534
AS_USER = as_user() if IS_ROOT else []
# Root's own Python may lie in root's home.
PYTHON = "/usr/bin/python3" if IS_ROOT else sys.executable

# Changes to these folders last only as long as the mount namespace.
INSTALL_PRIVATELY = """
mount -t tmpfs layers "$LAYERS"
for folder in etc usr var; do
  mkdir "$LAYERS/$folder" "$LAYERS/$folder.work"
  mount -t overlay -o "lowerdir=/$folder,upperdir=$LAYERS/$folder,workdir=$LAYERS/$folder.work" \
    overlay "/$folder"
done
dpkg --install "$PACKAGE"
id creel
grep -h ^ExecStart= /lib/systemd/system/creel-*.service
"$@"
dpkg --purge creel
test ! -e /usr/bin/creel
"""


@pytest.fixture(scope="module")
def outside():
    """A folder that anyone may read, with Spark and a job in it."""
    with tempfile.TemporaryDirectory(prefix="creel-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copytree(Path(pyspark.__file__).parent, folder / "spark")
        shutil.copy(JOBS / "shuffle.py", folder)
        yield folder


def run_spark(outside, programs, wrapper=(), **variables):
    """Runs the job with the `creel` in `programs`, and gives all that was printed."""
    home = Path(tempfile.mkdtemp(dir=outside))
    if IS_ROOT:
        os.chown(home, NOBODY, NOBODY)
    path = [programs, outside / "spark/bin", Path(shutil.which("java")).parent, "/usr/bin", "/bin"]
    env = {
        "HOME": str(home),
        "PATH": ":".join(map(str, [*path, "/usr/sbin", "/sbin"])),
        "SPARK_HOME": str(outside / "spark"),
        "PYSPARK_PYTHON": PYTHON,
    }
    user = Client(env | variables, [*wrapper, *AS_USER])
    submit = user.spark_command(str(outside / "shuffle.py"), conf={"spark.executor.instances": "1"})
    job = f"command -v creel && creel up -- {shlex.join(submit)} && echo uid $(id -u)"
    printed = user.run("sh", "-c", job, cwd=home, timeout=900).stdout
    assert f"{programs}/creel\n" in printed
    assert "sums [(0, 166833), (1, 166167), (2, 166500)]" in printed
    assert f"uid {NOBODY if IS_ROOT else os.geteuid()}" in printed
    return printed


@pytest.mark.timeout(3600)
def test_cargo_installs_it_from_a_git_url(outside, shell):
    """It takes the last commit. Building in the checkout's folder only saves time."""
    profile = os.environ.get("CREEL_PROFILE", "release")
    source = ["--locked", "--profile", profile, "--git", REPO.as_uri(), "creel"]
    places = ["--root", outside / "cargo", "--target-dir", REPO / "target"]
    without_protoc = shell.env | {"PROTOC": "/nonexistent"}
    shell.run("cargo", "install", *source, *places, env=without_protoc, timeout=None)
    run_spark(outside, outside / "cargo/bin")


@pytest.mark.timeout(1200)
def test_the_wheel_puts_it_on_a_virtual_environments_path(outside, shell):
    [wheel] = PACKAGES.glob("*.whl")
    shell.run(PYTHON, "-m", "venv", "--without-pip", outside / "venv")
    shell.run("pip", "--python", outside / "venv/bin/python", "install", "--no-index", wheel)
    run_spark(outside, outside / "venv/bin")
    script = "import creel\nwith creel.local_cluster() as it: it.submit(['echo', 'hi']).stream()"
    env = shell.env | {"PATH": "/usr/bin:/bin"}
    assert (
        shell.run(outside / "venv/bin/python", "-c", script, cwd=outside, env=env).stdout == "hi\n"
    )


@pytest.mark.timeout(1200)
@pytest.mark.skipif(not IS_ROOT, reason="only root can run dpkg")
def test_dpkg_installs_and_removes_it(outside, tmp_path):
    [package] = PACKAGES.glob("*.deb")
    wrapper = ["unshare", "--mount", "sh", "-ec", INSTALL_PRIVATELY, "sh"]
    printed = run_spark(outside, "/usr/bin", wrapper, PACKAGE=str(package), LAYERS=str(tmp_path))
    for half in ("manager", "agent"):
        assert f"ExecStart=/usr/bin/creel {half}" in printed


def test_the_wheel_needs_no_c_library_newer_than_its_tag_says(shell):
    [wheel] = PACKAGES.glob("*.whl")
    [binary] = PACKAGES.glob("unpacked/*.data/scripts/creel")
    needed = re.findall(r"GLIBC_2\.(\d+)", shell.run("objdump", "-p", binary).stdout)
    assert "manylinux_2_17" in wheel.name
    assert max(map(int, needed)) <= 17


@pytest.mark.timeout(1200)
@pytest.mark.skipif(not IS_ROOT, reason="only root can run debootstrap")
def test_the_package_installs_and_runs_a_job_on_debian_11(shell, tmp_path):
    [package], tree = PACKAGES.glob("*.deb"), tmp_path / "bullseye"
    shell.run("debootstrap", "--variant=minbase", "bullseye", tree, timeout=900)
    shutil.copy(package, tree / "creel.deb")
    script = "dpkg --install /creel.deb && creel up -- creel run -- cat /etc/debian_version"
    inside = ["unshare", f"--mount-proc={tree}/proc", "chroot", tree, "sh", "-c", script]
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
    assert shell.run(*inside, env=env).stdout.splitlines()[-1].startswith("11.")
