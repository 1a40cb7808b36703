"""A small Spark job in client mode, on real nodes, from `spark-submit`'s start to its exit."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import pyspark
from hadoop import free_port, is_listening, node_manager
from managers import QUICKEST_YARN, QUIET_JVM, YARNS
from support import REPEATS, REPO, Figures, daemon, fetch, run, scratch, seconds_to, until

from harness import Cluster, class_archives

SPARK_HOME = Path(pyspark.__file__).parent
SPARK = {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": "127.0.0.1"}
STANDALONE = os.environ | SPARK | {"SPARK_SCALA_VERSION": "2.13"}
# Two executors of one core on every system.
SIZE = ["spark.executor.instances=2", "spark.executor.cores=1", "spark.cores.max=2"]
OFF = {"CREEL_CLASS_ARCHIVES": "off"}
WITHOUT_ARCHIVES = "spark.executorEnv.CREEL_CLASS_ARCHIVES=off"

Run = Callable[[], None]


def build(folder: Path) -> Path:
    source = REPO / "tests/e2e/jobs/Sums.java"
    run(["javac", "-proc:none", "-cp", f"{SPARK_HOME}/jars/*", "-d", folder / "classes", source])
    archive = shutil.make_archive(str(folder / "sums"), "zip", folder / "classes")
    return Path(archive).rename(folder / "sums.jar")


def job(jar: Path, master: str, env: Mapping[str, str], *more: str) -> Run:
    settings = [*SIZE, *more, f"spark.yarn.stagingDir={jar.parent.as_uri()}"]
    flags = [word for setting in settings for word in ["--conf", setting]]
    command = [f"{SPARK_HOME}/bin/spark-submit", f"--master={master}", *flags, "--class=Sums"]

    def submit() -> None:
        assert "sums {0=6, 1=4}" in run([*command, jar], {**env, **SPARK})

    return submit


def take_turns(figures: Figures, *entries: tuple[str, Run, list[str]]) -> None:
    """Each entry is a system, its run, and the measures that it counts for."""
    # The first run warms the servers and the file cache.
    for _, submit, _ in entries:
        submit()
    for system, submit, measures in entries * REPEATS:
        seconds = seconds_to(submit)
        for measure in measures:
            figures.add(measure, system, seconds)


@contextmanager
def standalone(folder: Path) -> Iterator[str]:
    port, page = free_port(), free_port()
    launcher, package = f"{SPARK_HOME}/bin/spark-class", "org.apache.spark.deploy"
    address, log = f"spark://127.0.0.1:{port}", folder / "spark.log"
    master = [f"{package}.master.Master", "-h", "127.0.0.1", "-p", str(port), "--webui-port"]
    worker = [f"{package}.worker.Worker", "-h", "127.0.0.1", "-c", "8", "-m", "8g", "-d"]
    with daemon([launcher, *master, str(page)], log, STANDALONE):
        until("Spark's master", lambda: is_listening(port))
        with daemon([launcher, *worker, folder / "work", address], log, STANDALONE):
            until("its worker", lambda: fetch(f"http://127.0.0.1:{page}/json/")["aliveworkers"])
            yield address


def spark(figures: Figures) -> None:
    with scratch() as folder:
        jar = build(folder)
        with (
            closing(Cluster(folder, "--memory", "8g", "--cores", "8")) as cluster,
            standalone(folder) as master,
        ):
            # The settings that `creel env` hands out are Creel's defaults, and the equal ones.
            given = (Path(cluster.env["SPARK_CONF_DIR"]) / "spark-defaults.conf").read_text()
            usual = job(jar, "yarn", cluster.env)
            plain = job(jar, "yarn", cluster.env | OFF, WITHOUT_ARCHIVES)
            peer = job(jar, master, STANDALONE)
            # The first two runs record what the archives are made from.
            usual()
            usual()
            until("both archives", lambda: len(class_archives(folder)) == 2, 1, 300)
            take_turns(
                figures,
                ("Creel", usual, ["spark", "spark standalone"]),
                ("Spark standalone", peer, ["spark standalone", "spark plain"]),
                ("Creel", plain, ["spark equal", "spark plain"]),
            )
        kept = [line for line in given.splitlines() if not line.startswith("spark.hadoop.")]
        (folder / "spark-defaults.conf").write_text("\n".join(kept))
        # Alone, since it is busy even when idle. Its other settings have a slower heartbeat.
        with (
            scratch() as home,
            YARNS[QUICKEST_YARN](home) as manager,
            node_manager(home / "node", manager.ports[2], QUIET_JVM),
        ):
            env = manager.environment()
            equal = env | {"SPARK_CONF_DIR": str(folder)}
            take_turns(
                figures,
                (QUICKEST_YARN, job(jar, "yarn", env), ["spark"]),
                (QUICKEST_YARN, job(jar, "yarn", equal), ["spark equal"]),
            )
