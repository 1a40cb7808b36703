"""Spark's JVMs start from class-data archives, once earlier jobs have recorded what they load."""

import os
import shutil
import stat

import pytest

from harness import JOBS, Client, eventually

PROBE = JOBS / "mapped.py"
ONE = {"spark.executor.instances": "1"}


def probe(cluster, *flags, conf=None, **options):
    done = cluster.spark(*flags, PROBE, conf=ONE | (conf or {}), **options)
    return done.stdout.splitlines()[-1]


def test_the_third_job_maps_archives_unless_they_are_off_or_would_hide_its_file(up, tmp_path):
    cluster = up("--memory", "2g", "--cores", "2")
    assert [probe(cluster), probe(cluster)] == ["driver loads, executor loads"] * 2
    eventually(lambda: len(list(cluster.home.glob("**/classes.jsa"))) == 2, 300)
    for archive in cluster.home.glob("**/classes.jsa"):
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
    (staging := open_folder / "staging").mkdir()
    # The tests' own Python may lie where other users cannot run it.
    conf = {"spark.yarn.stagingDir": staging.as_uri(), "spark.pyspark.python": "/usr/bin/python3"}

    def executor_of(user):
        client = Client(
            daemons.env | {"CREEL_TOKEN": daemons.creel("token", "create", user).stdout}
        )
        client.env |= client.json("env", "--spark-on-nodes")
        return probe(client, conf=conf).split()[-1]

    assert [executor_of("nobody"), executor_of("nobody")] == ["loads"] * 2
    (archive,) = eventually(lambda: list(open_folder.glob("**/classes.jsa")), 300)
    assert archive.owner() == "nobody"
    assert [executor_of("nobody"), executor_of("daemon")] == ["maps", "loads"]


@pytest.mark.parametrize("command", ["up", "agent"])
def test_a_switch_that_is_neither_on_nor_off_is_refused(shell, command):
    done = shell.creel(command, env=shell.env | {"CREEL_CLASS_ARCHIVES": "no"}, check=False)
    assert (done.returncode, "is `on` or `off`" in done.stderr) == (2, True)
