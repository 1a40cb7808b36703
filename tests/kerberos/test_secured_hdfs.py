"""Jobs on a secured HDFS whose tokens lapse 30 s after each renewal."""

import base64
import json
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from conformance.hadoop import JARS, JVM_FLAGS, free_port, node_manager
from e2e.test_access import request
from e2e.test_spark import CLUSTER_MODE
from e2e.test_spark import JARS as SPARK_JARS
from harness import CREEL, JOBS, REPO, Client, as_user, eventually
from realm import NAME

READS = Path(__file__).parent / "reads.py"
SECRET = "hdfs:///user/daemon/secret"
FINDING = "token-not-renewed"
NODE = ("--memory=6g", "--cores=8")


def start(daemons, *flags):
    daemons.start_manager("--keytab", daemons.keytab, *flags)
    daemons.add_agent("node", *NODE)


class User(Client):
    """Has a ticket, what `creel env` gives, and nothing else."""

    def __init__(self, daemons, realm, principal):
        super().__init__(daemons.env | realm.kinit(principal))
        # The tests' own Python may lie where other users cannot run it.
        self.env |= {"PYSPARK_PYTHON": "/usr/bin/python3", "SPARK_HOME": str(SPARK_JARS.parent)}
        self.env |= self.json("env")
        java = realm.env["JAVA_TOOL_OPTIONS"]
        self.conf = {
            "spark.executor.instances": "1",
            "spark.yarn.maxAppAttempts": "1",
            "spark.task.maxFailures": "1",
            # The realm is not in /etc/krb5.conf.
            "spark.yarn.appMasterEnv.JAVA_TOOL_OPTIONS": java,
            "spark.executorEnv.JAVA_TOOL_OPTIONS": java,
        }

    def submit(self, *arguments, conf=None):
        """Gives the job's id."""
        conf = self.conf | {"spark.yarn.submit.waitAppCompletion": "false"} | (conf or {})
        self.spark(*CLUSTER_MODE, *arguments, conf=conf)
        return max(self.json("jobs"), key=lambda job: job["submitted_ms"])["id"]

    def output(self, job):
        self.creel("wait", job, check=False, timeout=500)
        done = self.creel("logs", job)
        return done.stdout + done.stderr


def shell_job(daemons, command, token=None, files=(), **more):
    """Submits by REST for Ada. Each file is its address and its time."""
    owner = "/ws/v1/cluster/apps{}?doAs=daemon"
    app = json.loads(request(daemons, "POST", owner.format("/new-application"))[1])
    how = {"type": "FILE", "visibility": "PUBLIC", "size": 1}
    entries = [
        {"key": f"file{number}", "value": how | {"resource": address, "timestamp": int(changed)}}
        for number, (address, changed) in enumerate(files)
    ]
    launch = {"commands": {"command": command}, "local-resources": {"entry": entries}}
    launch |= (
        {"credentials": {"tokens": {"entry": {"key": "hdfs", "value": token}}}} if token else {}
    )
    job = app | {"am-container-spec": launch, "resource": {"memory": 64}, "max-app-attempts": 1}
    status, answer = request(daemons, "POST", owner.format(""), body=json.dumps(job | more))
    assert status == 202, answer
    return app["application-id"]


def finding(daemons, job):
    return next((it for it in daemons.json("why", job)["findings"] if it["code"] == FINDING), None)


def token_of(daemons, hdfs):
    """That of the one job whose master runs."""
    return hdfs("extract", eventually(lambda: [*daemons.home.rglob(".creel-tokens")], 120)[0])


def test_a_job_reads_what_only_its_user_may_and_anothers_does_not(daemons, realm, hdfs):
    start(daemons, "--log-archive", "hdfs://pair/user/yarn/logs")
    ada, bob = User(daemons, realm, "ada"), User(daemons, realm, "bob")
    # The tag is refused unless the manager has read the job's staged settings.
    hers = ada.submit(READS, SECRET, 0, conf={"spark.yarn.tags": "gang"})
    assert hdfs("owner", f"/user/daemon/.sparkStaging/{hers}/reads.py") == "daemon"
    assert "daemon read swordfish" in ada.output(hers)
    assert (ada.job(hers)["user"], ada.job(hers)["state"]) == ("daemon", "succeeded")

    his = bob.submit(READS, SECRET, 0)
    output = bob.output(his)
    assert "Permission denied: user=bin" in output and "swordfish" not in output
    assert bob.job(his)["state"] == "failed"
    staging = f"/user/bin/.sparkStaging/{his}"
    eventually(lambda: not hdfs("owner", staging))

    assert hdfs("owner", f"/user/yarn/logs/{hers}") == "yarn"
    daemons.stop("node", signal.SIGINT)
    eventually(lambda: "daemon read swordfish" in ada.creel("logs", hers, check=False).stdout)


def test_a_file_is_fetched_with_its_jobs_token_and_never_the_agents_ticket(daemons, realm, hdfs):
    daemons.start_manager("--keytab", daemons.keytab, "--proxy-user=root")
    superuser = realm.kinit("nn/localhost")
    Path(superuser["KRB5CCNAME"].removeprefix("FILE:")).chmod(0o644)
    daemons.add_agent("node", *NODE, **superuser)

    def fetch(name, owner, service="ha-hdfs:pair", authority="pair"):
        changed = hdfs("own", f"/user/daemon/{name}", "daemon", 600, name)
        token = owner and hdfs("token", owner, "yarn", service)
        file = (f"hdfs://{authority}/user/daemon/{name}", changed)
        job = shell_job(daemons, "cat file0 ><LOG_DIR>/stdout", token, [file])
        return daemons.ending(job)["message"] + daemons.creel("logs", job).stdout

    assert fetch("by-service", "daemon").endswith("by-service")
    assert fetch("by-host", "daemon", "127.0.0.1:8020", "localhost:8020").endswith("by-host")
    assert fetch("usual-port", "daemon", "127.0.0.1:8020", "localhost").endswith("usual-port")
    assert "Permission denied: user=bin" in fetch("hers", "bin")
    assert "has no live delegation token for it" in fetch("hers", None)


@pytest.mark.timeout(900)
def test_a_token_is_renewed_across_a_restart_kept_secret_and_cancelled(daemons, realm, hdfs):
    daemons.rpc_port = free_port()
    start(daemons)
    ada = User(daemons, realm, "ada")
    job, neglected = ada.submit(READS, SECRET, 180), hdfs("token", "daemon", "yarn", "-")
    token = token_of(daemons, hdfs)
    eventually(lambda: "started" in ada.creel("logs", job).stdout, 200)
    time.sleep(45)
    daemons.stop("manager")
    daemons.start_manager("--keytab", daemons.keytab)
    time.sleep(45)
    assert "expired" in hdfs("try", neglected)
    assert hdfs("try", token) == "taken true"

    # A token is its identifier and its password, each after its length, and then more.
    raw = base64.urlsafe_b64decode(token + "==")
    password = raw[raw[0] + 2 :][: raw[raw[0] + 1]]
    forms = [
        password,
        password.hex().encode(),
        *in_base64(password),
        str([*password])[1:-1].encode(),
    ]
    forms.append(forms[-1].replace(b" ", b""))
    files = [it for it in daemons.home.rglob("*") if it.is_file()]
    holders = [it for it in files if any(form in it.read_bytes() for form in forms)]
    assert {"state", "node"} <= {part for it in holders for part in it.parts}
    for path in holders:
        assert path.suffix != ".log"
        as_bob = as_user("bin", "bin")
        assert "Permission denied" in daemons.run(*as_bob, "cat", path, check=False).stderr
    for path in [f"/api/v1/jobs/{job}", f"/api/v1/jobs/{job}/why", "/ws/v1/cluster/apps"]:
        assert not any(form in request(daemons, "GET", path)[1] for form in forms)

    assert "daemon read swordfish" in ada.output(job)
    assert ada.job(job)["state"] == "succeeded" and not finding(daemons, job)
    # Not that it has expired, as one that was merely dropped would.
    eventually(lambda: "can't be found in cache" in hdfs("try", token))


def test_a_standby_that_takes_over_goes_on_renewing(daemons, hdfs):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    urls = [f"--{it}-client-urls={clients}" for it in ("listen", "advertise")]
    etcd = ["etcd", f"--data-dir={daemons.home}/etcd", f"--listen-peer-urls={peers}", *urls]
    daemons.spawn(*etcd, log=daemons.home / "etcd.log")
    eventually(lambda: daemons.run("curl", "-sf", f"{clients}/health", check=False).stdout)
    flags = ["--keytab", daemons.keytab, "--proxy-user=root", f"--store=etcd{clients[4:]}/c"]
    daemons.start_manager(*flags)
    port = free_port()
    own = [f"--dir={daemons.home}/standby", f"--port={port}", "--rpc-port=0"]
    daemons.spawn(CREEL, "manager", *own, *flags, log=daemons.home / "standby.log")
    daemons.env["CREEL_URL"] += f",http://127.0.0.1:{port}"
    daemons.add_agent("node", *NODE)
    token = hdfs("token", "daemon", "yarn", "ha-hdfs:pair")
    job = shell_job(daemons, "sleep 600", token)
    daemons.stop("manager")
    time.sleep(45)
    assert hdfs("try", token) == "taken true"
    daemons.creel("kill", job)
    eventually(lambda: "can't be found in cache" in hdfs("try", token))


def test_a_token_is_cancelled_only_after_its_last_job_and_never_by_a_forgery(daemons, hdfs):
    start(daemons, "--proxy-user=root")
    shared, spared, victim = (hdfs("token", "daemon", "yarn", "ha-hdfs:pair") for _ in range(3))
    raw = bytearray(base64.urlsafe_b64decode(victim + "=="))
    raw[raw[0] + 2] ^= 1
    last = shell_job(daemons, "sleep 600", shared)
    ended = [
        shell_job(daemons, "true", shared),
        shell_job(daemons, "true", spared, **{"cancel-tokens-when-complete": False}),
        shell_job(daemons, "true", base64.urlsafe_b64encode(raw).decode()),
    ]
    marker = hdfs("token", "daemon", "yarn", "ha-hdfs:pair")
    list(map(daemons.ending, ended))
    daemons.ending(shell_job(daemons, "true", marker))
    eventually(lambda: "can't be found in cache" in hdfs("try", marker))
    assert [hdfs("try", it) for it in (shared, spared, victim)] == ["taken true"] * 3
    daemons.creel("kill", last)
    eventually(lambda: "can't be found in cache" in hdfs("try", shared))


def test_a_job_is_told_before_its_token_lapses(daemons, hdfs):
    start(daemons, "--proxy-user=root")
    hdfs("lifetime", 45)
    for renewer, service, cause in [
        ("oozie", "ha-hdfs:pair", "non-matching renewer oozie"),
        ("yarn", "ha-hdfs:other", "does not have that name service"),
        ("yarn", "ha-hdfs:pair", "has reached its longest life, and ends at"),
    ]:
        token = hdfs("token", "daemon", renewer, service)
        job = shell_job(daemons, "sleep 600", token)
        assert cause in eventually(lambda: finding(daemons, job), 60)["message"]  # noqa: B023
        assert hdfs("try", token) == "taken true"


def test_a_job_with_a_keytab_outlives_its_first_token(daemons, realm, hdfs):
    start(daemons)
    ada = User(daemons, realm, "ada")
    ada.env["KRB5CCNAME"] = realm.env["KRB5CCNAME"]
    hdfs("lifetime", 120)
    login = ["--principal", f"ada@{NAME}", "--keytab", realm.keytab("ada", "ada")]
    job = ada.submit(*login, READS, SECRET, 125)
    first = token_of(daemons, hdfs)
    eventually(lambda: "expired" in hdfs("try", first), 130)
    assert ada.job(job)["state"] == "running"
    assert "daemon read swordfish" in ada.output(job)
    assert not finding(daemons, job)


def test_a_proxy_users_job_runs_in_client_mode(daemons, realm, hdfs):
    start(daemons, "--proxy-users", daemons.home / "conf/core-site.xml")
    livy = User(daemons, realm, "livy")
    done = livy.spark("--proxy-user", "daemon", READS, SECRET, 0, conf=livy.conf)
    assert "daemon read swordfish" in done.stdout
    assert [job["user"] for job in livy.json("jobs")] == ["daemon"]


def test_mapreduce_runs_and_its_client_may_call_its_master(daemons, realm, hdfs):
    start(daemons)
    ada, jvm = User(daemons, realm, "ada"), [*JVM_FLAGS, realm.env["JAVA_TOOL_OPTIONS"]]
    settings = {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": JARS,
        "mapreduce.jobhistory.address": "",
        "mapreduce.task.io.sort.mb": 16,
        "yarn.app.mapreduce.am.staging-dir": "/user",
        "yarn.app.mapreduce.am.command-opts": " ".join(jvm),
        "mapreduce.map.java.opts": " ".join(jvm),
        "mapreduce.reduce.java.opts": " ".join(jvm),
    }
    hdfs("own", "/user/history", "daemon", 777)
    done = ada.run(
        *["java", *jvm, "-cp", f"{ada.env['HADOOP_CONF_DIR']}:{JARS}"],
        f"-Dlog4j.configuration=file:{REPO}/conformance/log4j.properties",
        *["org.apache.hadoop.examples.ExampleDriver", "wordcount"],
        *[f"-D{name}={value}" for name, value in settings.items()],
        *[SECRET, "/user/daemon/counts"],
    )
    # Only the master has the counters.
    assert "Map output records=1" in done.stderr
    assert hdfs("owner", "/user/daemon/counts/part-r-00000") == "daemon"


def in_base64(text):
    """What its base64 must hold, wherever in a longer text it starts."""
    return [base64.b64encode(bytes(lead) + text)[4:-4] for lead in range(3)]


@contextmanager
def capture(path):
    words = ["tcpdump", "-i", "lo", "-B", "65536", "-Z", "root", "--immediate-mode", "-w", path]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as tcpdump:
        assert "listening on lo" in tcpdump.stderr.readline()
        try:
            yield
        finally:
            tcpdump.send_signal(signal.SIGINT)
        assert "\n0 packets dropped by kernel" in tcpdump.stderr.read()


@pytest.mark.parametrize("level", ["privacy", "authentication"])
def test_only_privacy_keeps_a_jobs_command_off_the_wire(daemons, realm, hdfs, level):
    """The master's command is sent with a ticket, and an executor's with a token."""
    daemons.start_manager("--keytab", daemons.keytab, "--rpc-protection", level)
    core = daemons.home / "conf/core-site.xml"
    core.write_text(core.read_text().replace("privacy,authentication", level))
    is_private, authority = level == "privacy", str(daemons.dir / "authority.pem")
    link = [f"--url=https://localhost:{daemons.port}"] if is_private else []
    daemons.add_agent("node", *NODE, *link, **({"SSL_CERT_FILE": authority} if is_private else {}))
    ada = User(daemons, realm, "ada")
    options = {
        f"spark.{it}.extraJavaOptions": f"-Dmarker=for-the-{it}-only"
        for it in ("driver", "executor")
    }
    # Spark's driver tells its executors every setting, on a connection of its own.
    spark = {"spark.authenticate": "true", "spark.network.crypto.enabled": "true"}
    # Not PySpark, whose JVM tells its Python the same in the clear.
    classes, jar = daemons.home / "classes", daemons.home / "sums.jar"
    ada.run("javac", "-proc:none", "-cp", f"{SPARK_JARS}/*", "-d", classes, JOBS / "Sums.java")
    ada.run("jar", "cf", jar, "-C", classes, ".")
    with capture(daemons.home / "traffic"):
        job = ada.submit("--class", "Sums", jar, conf=options | spark)
        ada.creel("wait", job)
    traffic = (daemons.home / "traffic").read_bytes()
    assert traffic.count(b"hrpc\x09") > 4
    for marker in map(str.encode, options.values()):
        seen = re.search(b"(?s).{200}" + re.escape(marker), traffic) if marker in traffic else None
        assert bool(seen) != is_private, seen and seen[0]
    on_the_link = in_base64(options["spark.driver.extraJavaOptions"].encode())
    assert any(form in traffic for form in on_the_link) != is_private


def test_a_stock_node_manager_joins_by_its_principal_and_runs_a_job(daemons, realm, hdfs):
    daemons.rpc_port, keytab = free_port(), realm.keytab("node", "nm/localhost", "HTTP/localhost")
    daemons.start_manager("--keytab", daemons.keytab, "--node-principal=other/_HOST")
    settings = {
        "yarn.resourcemanager.principal": f"rm/localhost@{NAME}",
        "yarn.nodemanager.principal": f"nm/localhost@{NAME}",
        "yarn.nodemanager.keytab": keytab,
    }

    def node(name):
        (daemons.home / name).mkdir()
        for file in (daemons.home / "conf").iterdir():
            (daemons.home / name / file.name).symlink_to(file)
        flags = [*JVM_FLAGS, "-Xmx512m", realm.env["JAVA_TOOL_OPTIONS"]]
        return node_manager(daemons.home / name, daemons.rpc_port, flags, settings)

    with node("refused") as process:
        process.wait(200)
    assert "its principal in --node-principal" in (daemons.home / "refused/server.log").read_text()
    daemons.stop("manager")
    daemons.start_manager("--keytab", daemons.keytab, "--node-principal=nm/_HOST")
    with node("listed"):
        eventually(lambda: daemons.json("nodes"), 200)
        ada = User(daemons, realm, "ada")
        job = ada.submit(READS, SECRET, 0, conf={"spark.yarn.appMasterEnv.PATH": "/usr/bin:/bin"})
        assert ada.creel("wait", job, check=False).returncode == 0, ada.json("why", job)
        logs = (daemons.home / "listed/logs").rglob("stdout")
        assert any(re.search(r"\w+ read swordfish", it.read_text()) for it in logs)
