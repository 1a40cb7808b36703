"""One KDC and one secured HDFS for all these tests, and a cluster beside them for each."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from conformance.hadoop import CACHE, SMALL_SERVER, write_settings
from daemons import Daemons
from e2e.test_spark import JARS
from realm import NAME, running_realm

FAILOVER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
CORE = {
    "fs.defaultFS": "hdfs://pair",
    "hadoop.security.authentication": "kerberos",
    # Ada and Bob have accounts that every machine has.
    "hadoop.security.auth_to_local": """
        RULE:[1:$1](ada)s/.*/daemon/
        RULE:[1:$1](bob)s/.*/bin/
        RULE:[2:$1](rm|nm)s/.*/yarn/
        DEFAULT""",
    "hadoop.rpc.protection": "privacy,authentication",
    "hadoop.proxyuser.livy.hosts": "127.0.0.1",
    "hadoop.proxyuser.livy.users": "daemon",
}
HDFS = {
    "dfs.nameservices": "pair",
    "dfs.ha.namenodes.pair": "first,second",
    "dfs.namenode.rpc-address.pair.first": "localhost:8021",
    "dfs.namenode.rpc-address.pair.second": "localhost:8020",
    "dfs.client.failover.proxy.provider.pair": FAILOVER,
    "dfs.namenode.kerberos.principal": f"nn/localhost@{NAME}",
    "dfs.data.transfer.protection": "privacy",
    "dfs.replication": 1,
}
A_DAY = 86_400


@pytest.fixture(scope="session")
def realm():
    with running_realm() as made:
        yield made


@pytest.fixture(scope="session")
def servers(realm):
    folder, keytab = realm.folder / "hdfs", realm.keytab("hdfs", "nn/localhost", "HTTP/localhost")
    own = {
        "dfs.namenode.keytab.file": keytab,
        "dfs.datanode.keytab.file": keytab,
        "dfs.datanode.kerberos.principal": f"nn/localhost@{NAME}",
        "dfs.web.authentication.kerberos.principal": f"HTTP/localhost@{NAME}",
        "dfs.block.access.token.enable": "true",
        "dfs.namenode.delegation.token.renew-interval": 30_000,
        "dfs.ha.standby.checkpoints": "false",
        "ignore.secure.ports.for.testing": "true",
    }
    write_settings(folder / "core-site.xml", CORE | {"fs.defaultFS": "file:///"})
    write_settings(folder / "hdfs-site.xml", HDFS | own)
    source = Path(__file__).parent / "SecuredHdfs.java"
    command = ["java", *SMALL_SERVER, "-cp", f"{folder}:{JARS}/*:{CACHE}/hdfs/*", source]
    command.append(folder / "data")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stderr=log, env=realm.own_env, **pipes) as process,
    ):

        def obey(*words):
            if words:
                print(*words, file=process.stdin, flush=True)
            answer = next((line for line in process.stdout if line.startswith("=")), None)
            assert answer, (folder / "log").read_text()[-6000:]
            return answer[1:].strip()

        obey()
        for user in ("daemon", "bin", "yarn"):
            obey("own", f"/user/{user}", user, 755)
        obey("own", "/user/daemon/secret", "daemon", 600, "swordfish")
        yield obey


@pytest.fixture
def hdfs(servers):
    """Has SecuredHdfs.java obey a line, and gives its answer."""
    servers("lifetime", A_DAY)
    return servers


@pytest.fixture
def daemons(realm, open_folder):
    """With the site's files in HADOOP_CONF_DIR, in a folder that jobs' users may enter."""
    write_settings(open_folder / "conf/core-site.xml", CORE)
    write_settings(open_folder / "conf/hdfs-site.xml", HDFS)
    with contextlib.closing(Daemons(open_folder)) as made:
        made.env |= realm.env | {"HADOOP_CONF_DIR": str(open_folder / "conf")}
        made.keytab = realm.keytab("manager", "rm/localhost", "HTTP/localhost")
        yield made
