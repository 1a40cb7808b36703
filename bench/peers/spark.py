"""A small Spark job in client mode, on real nodes, from `spark-submit`'s start to its exit."""

import os
import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import pyspark
from hadoop import OPENS, free_port, is_listening, node_manager
from managers import QUICKEST_YARN, QUIET_JVM, YARNS
from support import REPEATS, REPO, Figures, daemon, fetch, run, scratch, seconds_to, until

from harness import Cluster

SPARK_HOME = Path(pyspark.__file__).parent
SPARK = {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": "127.0.0.1"}
# Two executors of one core on every system.
SIZE = ["spark.executor.instances=2", "spark.executor.cores=1", "spark.cores.max=2"]
OFF = {"CREEL_CLASS_ARCHIVES": "off"}
WITHOUT_ARCHIVES = "spark.executorEnv.CREEL_CLASS_ARCHIVES=off"


def build(folder: Path) -> Path:
    source = REPO / "tests/e2e/jobs/Sums.java"
    run(["javac", "-proc:none", "-cp", f"{SPARK_HOME}/jars/*", "-d", folder / "classes", source])
    archive = shutil.make_archive(str(folder / "sums"), "zip", folder / "classes")
    return Path(archive).rename(folder / "sums.jar")


def time_runs(
    jar: Path, master: str, env: Mapping[str, str], *more: str, repeats: int = REPEATS
) -> list[float]:
    """After one run that warms the servers and the file cache."""
    settings = [*SIZE, *more, f"spark.yarn.stagingDir={jar.parent.as_uri()}"]
    flags = [word for setting in settings for word in ["--conf", setting]]
    command = [f"{SPARK_HOME}/bin/spark-submit", f"--master={master}", *flags, "--class=Sums"]

    def submit() -> None:
        assert "sums {0=6, 1=4}" in run([*command, jar], {**env, **SPARK})

    return [seconds_to(submit) for _ in range(1 + repeats)][1:]


def on_standalone(jar: Path, folder: Path) -> list[float]:
    port, page = free_port(), free_port()
    env = os.environ | SPARK | {"SPARK_SCALA_VERSION": "2.13"}
    launcher, package = f"{SPARK_HOME}/bin/spark-class", "org.apache.spark.deploy"
    address, log = f"spark://127.0.0.1:{port}", folder / "spark.log"
    master = [f"{package}.master.Master", "-h", "127.0.0.1", "-p", str(port), "--webui-port"]
    worker = [f"{package}.worker.Worker", "-h", "127.0.0.1", "-c", "8", "-m", "8g", "-d"]
    with daemon([launcher, *master, str(page)], log, env):
        until("Spark's master", lambda: is_listening(port))
        with daemon([launcher, *worker, folder / "work", address], log, env):
            until("its worker", lambda: fetch(f"http://127.0.0.1:{page}/json/")["aliveworkers"])
            return time_runs(jar, address, env)


def spark(figures: Figures) -> None:
    def record(system: str, runs: list[float], *measures: str) -> None:
        for measure in measures:
            for seconds in runs:
                figures.add(measure, system, seconds)

    with scratch() as folder:
        jar = build(folder)
        with closing(Cluster(folder, "--memory", "8g", "--cores", "8")) as cluster:
            # The settings that `creel env` hands out are Creel's defaults, and the equal ones.
            given = (Path(cluster.env["SPARK_CONF_DIR"]) / "spark-defaults.conf").read_text()
            runs = time_runs(jar, "yarn", cluster.env | OFF, WITHOUT_ARCHIVES)
            record("Creel", runs, "spark equal", "spark plain")
            # The first two runs record what the archives are made from.
            time_runs(jar, "yarn", cluster.env, repeats=1)
            until("both archives", lambda: len(list(folder.glob("**/classes.jsa"))) == 2, 1, 300)
            record("Creel", time_runs(jar, "yarn", cluster.env), "spark", "spark standalone")
        kept = [line for line in given.splitlines() if not line.startswith("spark.hadoop.")]
        (folder / "spark-defaults.conf").write_text("\n".join(kept))
        # On one node, the third set of settings would differ only by a slower heartbeat.
        for name, flags in [("YARN, defaults", [OPENS]), (QUICKEST_YARN, QUIET_JVM)]:
            with (
                scratch() as home,
                YARNS[name](home) as manager,
                node_manager(home / "node", manager.ports[2], flags),
            ):
                env = manager.environment()
                record(name, time_runs(jar, "yarn", env), "spark")
                if name == QUICKEST_YARN:
                    equal = env | {"SPARK_CONF_DIR": str(folder)}
                    record(name, time_runs(jar, "yarn", equal), "spark equal")
        record("Spark standalone", on_standalone(jar, folder), "spark standalone", "spark plain")
