"""Spark's JVMs start from class-data archives, once earlier jobs have recorded what they load."""

import os
import shutil
import stat
from pathlib import Path

import pyspark
import pytest

from harness import JOBS, Client, as_user, class_archives, clean_environment, eventually

PROBE = JOBS / "mapped.py"
SPARK_HOME = Path(pyspark.__file__).parent
ONE = {"spark.executor.instances": "1"}


def probe(cluster, *flags, conf=None, **options):
    done = cluster.spark(*flags, PROBE, conf=ONE | (conf or {}), **options)
    return done.stdout.splitlines()[-1]


def signed_in(daemons, name, home):
    """A user of this machine, who may not be able to run the tests' own Python."""
    home.mkdir()
    shutil.chown(home, name)
    env = clean_environment(home) | {
        "CREEL_URL": daemons.url,
        "CREEL_TOKEN": daemons.creel("token", "create", name).stdout,
        "HOME": str(home),
        "PATH": f"{SPARK_HOME}/bin:{os.environ['PATH']}",
        "PYSPARK_PYTHON": "/usr/bin/python3",
        "SPARK_HOME": str(SPARK_HOME),
    }
    user = Client(env, as_user(name))
    user.env |= user.json("env", "--spark-on-nodes")
    return user


def test_the_third_job_maps_archives_unless_they_are_off_or_would_hide_its_file(up, tmp_path):
    cluster = up("--memory", "2g", "--cores", "2")
    assert [probe(cluster), probe(cluster)] == ["driver loads, executor loads"] * 2
    eventually(lambda: len(class_archives(cluster.home)) == 2, 300)
    for archive in class_archives(cluster.home):
        assert stat.S_IMODE(archive.parent.stat().st_mode) == 0o700
        assert archive.stat().st_uid == os.geteuid()
    assert probe(cluster) == "driver maps, executor maps"

    off = {"spark.executorEnv.CREEL_CLASS_ARCHIVES": "OFF"}
    env = cluster.env | {"CREEL_CLASS_ARCHIVES": "off"}
    assert probe(cluster, conf=off, env=env) == "driver loads, executor loads"
    # Hadoop's jar has a file of this name too, and the job's own has to win.
    own = shutil.copy(PROBE, tmp_path / "yarn-version-info.properties")
    assert probe(cluster, "--files", own) == "driver maps, executor loads"


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_node_makes_an_archive_as_its_user_and_gives_it_to_no_other(daemons, open_folder):
    daemons.start_manager()
    daemons.add_agent("node", "--memory=2g", within=open_folder)
    nobody, other = (signed_in(daemons, name, open_folder / name) for name in ["nobody", "daemon"])
    assert [probe(nobody), probe(nobody)] == ["driver loads, executor loads"] * 2
    eventually(lambda: len(class_archives(open_folder)) == 2, 300)
    assert {archive.owner() for archive in class_archives(open_folder)} == {"nobody"}
    assert probe(nobody) == "driver maps, executor maps"
    assert probe(other) == "driver loads, executor loads"


@pytest.mark.parametrize("command", ["up", "agent"])
def test_a_switch_that_is_neither_on_nor_off_is_refused(shell, command):
    done = shell.creel(command, env=shell.env | {"CREEL_CLASS_ARCHIVES": "no"}, check=False)
    assert (done.returncode, "is `on` or `off`" in done.stderr) == (2, True)
