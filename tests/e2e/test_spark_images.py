"""Unmodified Spark in an image that has Java and Python, and no Spark."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pyspark
import pytest

from harness import JOBS, REPO, eventually
from images import TOOLS, host_layer, layer, libraries, registry, write_layout

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")]
PACKAGES = Path(sysconfig.get_path("purelib"))
ONE = {"spark.executor.instances": "1"}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    java, python = (
        Path(shutil.which("java")).resolve().parent.parent,
        Path(sys.executable).resolve(),
    )
    folders = [java / "bin", java / "lib", java / "conf", Path(sysconfig.get_path("stdlib"))]
    # What the mounted packages need of the system is the image's to bring.
    needed = libraries([python, *PACKAGES.glob("pyarrow/*.so*"), *PACKAGES.glob("numpy/**/*.so")])
    system = [Path(it) for it in needed if not it.startswith(str(PACKAGES))]
    layers = [
        host_layer([python, *system, *folders], (*TOOLS, "chmod", "rm")),
        layer({"opt/team/tariffs.py": "RATE = 3"}),
    ]
    variables = [f"JAVA_HOME={java}", f"PYSPARK_PYTHON={python}"]
    with registry(folder / "registry") as served:
        yield served.push(write_layout(folder / "layout", layers, variables), "team/spark:v1")


@pytest.fixture
def cluster(up):
    return up("--nodes", "1", "--memory", "4g", "--cores", "8", "--image-mount", PACKAGES)


def in_image(image, **more):
    variables = {"TYPE": "docker", "DOCKER_IMAGE": image} | more
    return {
        f"{who}.YARN_CONTAINER_RUNTIME_{name}": value
        for who in ("spark.executorEnv", "spark.yarn.appMasterEnv")
        for name, value in variables.items()
    }


def java_job(name, folder):
    jars, source = Path(pyspark.__file__).parent / "jars", REPO / f"examples/jobs/{name}.java"
    subprocess.check_call(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", folder / name, source])
    return "--class", name, shutil.make_archive(folder / name, "zip", folder / name)


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_a_pandas_udf_uses_a_module_that_only_the_image_has(cluster, image, mode):
    conf = ONE | in_image(image, DOCKER_MOUNTS=f"{PACKAGES}:/packages:ro")
    for who in ("spark.executorEnv", "spark.yarn.appMasterEnv"):
        conf[f"{who}.PYTHONPATH"] = "/opt/team:/packages"
    conf["spark.pyspark.python"] = str(Path(sys.executable).resolve())
    conf["spark.executor.memoryOverhead"] = conf["spark.driver.memoryOverhead"] = "600m"
    if mode == "client":
        conf["spark.pyspark.driver.python"] = sys.executable
    done = cluster.spark("--deploy-mode", mode, JOBS / "image_udf.py", conf=conf)
    (job,) = cluster.json("jobs")
    assert "total 14850" in done.stdout + cluster.creel("logs", job["id"]).stdout


def finding(cluster, code):
    def look():
        whys = [cluster.json("why", job["id"]) for job in cluster.json("jobs")]
        return [it for why in whys for it in why["findings"] if it["code"] == code]

    return eventually(look, 300)[0]


def test_why_names_a_stall_inside_from_a_thread_dump(cluster, image, tmp_path):
    conf = ONE | in_image(image) | {"spark.executor.cores": "8"}
    command = cluster.spark_command(*java_job("SilentService", tmp_path), conf=conf)
    cluster.spawn(*command, log=tmp_path / "submit.log")
    assert "SilentService.lookUp" in " ".join(finding(cluster, "stall")["evidence"])


def test_why_names_a_full_heap_inside_and_the_executor_grows(cluster, image, tmp_path):
    cluster.spark(*java_job("WholeBlocks", tmp_path), conf=ONE | in_image(image))
    assert "heap" in finding(cluster, "out-of-memory")["message"]
    sizes = [it["resources"]["memory_mb"] for it in cluster.job("1")["history"]]
    assert max(sizes) > min(sizes)
