"""Staging and log gathering through a real HDFS and a real S3 server, on a host of their own."""

import json
import zipfile
from pathlib import Path

import pyspark
import pytest

from harness import JOBS, QUICK_JVM, REPO, eventually

JARS = f"{REPO}/.cache/storage/*"
S3_JARS = ["hadoop-aws-*", "bundle-*", "analyticsaccelerator-*"]
KEY, SECRET = "test-key", "test-secret"


def start_hdfs(host):
    """Gives the storage's address, the variables for Creel, and the settings for Spark."""
    class_path = f"{Path(pyspark.__file__).parent}/jars/*:{JARS}"
    source = Path(__file__).parent / "Hdfs.java"
    host.start(
        "hdfs", "java", *QUICK_JVM.split(), "-cp", class_path, source, host.home, host.address
    )
    eventually(lambda: "HDFS is ready" in (host.home / "hdfs.log").read_text(), 240)
    return f"hdfs://{host.address}:8020", {}, {}


def start_s3(host):
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
    (host.home / "s3.json").write_text(json.dumps({"identities": [identity]}))
    where = (f"-ip={host.address}", f"-dir={host.home}", f"-s3.config={host.home}/s3.json")
    small = ("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32")
    host.start("s3", "weed", "server", "-s3", *where, *small)
    endpoint = f"http://{host.address}:8333"
    signed = ("--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}")
    unsigned_body = ("-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD")
    create = (
        "curl",
        "-sf",
        "--noproxy",
        "*",
        *signed,
        *unsigned_body,
        "-X",
        "PUT",
        f"{endpoint}/bucket",
    )
    eventually(lambda: host.run(*create, check=False).returncode == 0, 120)
    variables = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
    }
    connector = {
        "endpoint": endpoint,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": KEY,
        "secret.key": SECRET,
    }
    settings = {f"spark.hadoop.fs.s3a.{name}": value for name, value in connector.items()}
    # Not the whole folder: its logging jars would silence Spark's.
    jars = [jar for name in S3_JARS for jar in Path(JARS).parent.glob(name)]
    settings["spark.driver.extraClassPath"] = ":".join(map(str, jars))
    return "s3a://bucket", variables, settings


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("start", [start_hdfs, start_s3])
def test_jobs_are_staged_and_their_logs_outlive_the_nodes(network, start):
    storage, variables, settings = start(network.host("storage"))
    network.variables |= variables
    user = network.cluster(flags=("--log-archive", f"{storage}/logs")).user
    archive = user.home / "data.zip"
    with zipfile.ZipFile(archive, "w") as contents:
        contents.writestr("word", "staged\n")

    ship = ("--staging", f"{storage}/native", "--archive", f"{archive}#shipped")
    assert user.creel("run", *ship, "--", "cat", "shipped/word").stdout == "staged\n"
    missing = user.creel("run", "--file", f"{storage}/absent", "--", "true", check=False)
    assert "cannot fetch /absent" in missing.stderr

    # The gang's size is known only if the manager can read the staged settings.
    settings |= {
        "spark.yarn.stagingDir": f"{storage}/user",
        "spark.yarn.tags": "gang,spread",
        "spark.executor.instances": "3",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }
    user.env |= user.json("env", "--spark-on-nodes")
    done = user.spark(JOBS / "shuffle.py", conf=settings, timeout=900)
    assert "sums [(0, 166833)" in done.stdout
    assert f"-> {storage}/user" in done.stderr
    assert len({container["node"] for container in user.job("3")["history"]}) == 3

    for node in network.nodes:
        node.kill("agent")
    eventually(lambda: " ready " not in user.creel("nodes").stdout)
    assert user.creel("logs", "1").stdout == "staged\n"
