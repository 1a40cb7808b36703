"""Signing in with tickets from a real KDC, and being told why not. HDFS is in tests/kerberos."""

import base64
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from e2e.test_access import (
    NOBODY,
    Rpc,
    calls,
    connect,
    field,
    needs_root,
    request,
    routes,
    statuses,
    token,
    undescribed_routes,
)
from e2e.test_spark import JARS
from harness import CREEL, QUICK_JVM, Client, as_user, eventually
from realm import NAME, running_realm

pytestmark = needs_root
# An account that every node has, and a principal that no rule covers.
RULES = f"RULE:[1:$1@$0](Ada@{NAME})s/.*/daemon/ RULE:[1:$1](bin|livy|boss)"
STRAY = "stray"


@pytest.fixture
def realm():
    with running_realm() as made:
        yield made


@pytest.fixture
def secured(daemons, realm):
    """Starts a manager with a keytab, and any more flags."""
    daemons.env |= realm.env
    keytab = realm.keytab("manager", "HTTP/localhost", "rm/localhost")

    def start(*flags):
        daemons.start_manager("--keytab", keytab, "--auth-to-local", RULES, *flags)
        return daemons

    return start


@pytest.fixture
def visitor(daemons, realm, open_folder):
    """Makes clients of an account that is not the manager's, each with a ticket if one is named."""
    shutil.copy(CREEL, open_folder)
    os.chown(open_folder, NOBODY, NOBODY)

    def make(*principal):
        env = realm.kinit(*principal) if principal else realm.env
        if principal:
            os.chown(env["KRB5CCNAME"].removeprefix("FILE:"), NOBODY, NOBODY)
        where = {"CREEL_URL": f"http://localhost:{daemons.port}", "HOME": str(open_folder)}
        return Visitor(env | where | {"PATH": f"{open_folder}:/usr/bin:/bin"}, as_user())

    return make


class Visitor(Client):
    def creel(self, *arguments, **options):
        return self.run("creel", *arguments, cwd="/", **options)

    def curl(self, path, *flags):
        """Gives the status and the body."""
        url = self.env["CREEL_URL"] + path
        words = ["curl", "-s", "--noproxy", "*", "--negotiate", "-u:", "-w", "%{http_code}"]
        answer = self.run(*words, *flags, url).stdout
        return int(answer[-3:]), answer[:-3]

    def ticket(self, service="HTTP"):
        """An unused one: the page that curl shows it to is open to all."""
        words = ["curl", "-sv", "--noproxy", "*", "--negotiate", "-u:", "--service-name", service]
        said = self.run(*words, self.env["CREEL_URL"] + "/").stderr
        return re.search(r"> Authorization: Negotiate (\S+)", said)[1]

    def yarn(self, *arguments, **variables):
        env = self.env | self.json("env") | variables
        java = [
            shutil.which("java"),
            *QUICK_JVM.split(),
            "-cp",
            f"{env['HADOOP_CONF_DIR']}:{JARS}/*",
        ]
        main = "org.apache.hadoop.yarn.client.cli.ApplicationCLI"
        done = self.run(*java, main, "application", *arguments, env=env, check=False, cwd="/")
        return done.stdout + done.stderr


class KerberosRpc(Rpc):
    """Shows a ticket that is expected to be refused."""

    def __init__(self, cluster, ticket):
        port = json.loads(request(cluster, "GET", "/api/v1/cluster")[1])["rpc_port"]
        self.socket = connect(port, NOBODY)
        self.socket.sendall(b"hrpc\x09\x00\xdf")
        self.send(-33, field(2, 1))
        self.receive()
        method = field(1, b"KERBEROS") + field(2, b"GSSAPI")
        self.send(-33, field(2, 2) + field(3, base64.b64decode(ticket)) + field(4, method))
        self.refusal = self.receive()


def refusals(cluster, user, service="HTTP"):
    """What HTTP and YARN's port say to that user's ticket."""
    status, body = user.curl("/api/v1/jobs", "--service-name", service)
    rpc = KerberosRpc(cluster, user.ticket(service)).refusal.decode(errors="replace")
    assert status == 401 and "AccessControlException" in rpc, (body, rpc)
    return json.loads(body)["message"], rpc


def test_a_ticket_is_all_that_creel_curl_and_yarn_need(secured, visitor, realm, open_folder):
    cluster = secured("--admin=boss", "--proxy-user=livy=daemon", "--node-principal=nm/_HOST")
    ada, livy, boss = visitor("Ada"), visitor("livy"), visitor("boss")
    # An agent that is not the manager's user has only its principal to show.
    keytab = realm.keytab("node", "nm/localhost")
    os.chown(keytab, NOBODY, NOBODY)
    agent = ["creel", "agent", "--dir", open_folder / "node", "--name=n", "--keytab", keytab]
    cluster.running["agent"] = visitor().spawn(*agent, log=cluster.home / "agent.log", cwd="/")
    cluster.await_node()

    job = ada.detach("--name", "sleeper", "--", "sleep", "600")
    assert [it["user"] for it in ada.json("jobs")] == ["daemon"]
    assert json.loads(ada.curl("/ws/v1/cluster/apps")[1])["apps"]["app"][0]["user"] == "daemon"
    assert "WWW-Authenticate: Negotiate o".lower() in ada.curl("/metrics", "-i")[1].lower()
    (app,) = re.findall(r"(application_\w+)\s+sleeper", ada.yarn("-list"))
    assert [it.curl("/api/v1/tokens")[0] for it in (ada, boss)] == [403, 200]
    assert "--node-principal" in ada.curl("/api/v1/link")[1]
    assert livy.curl(f"/api/v1/jobs/{job}/kill", "-XPOST")[0] == 403
    assert json.loads(livy.curl("/api/v1/cluster?doAs=daemon")[1])["user"] == "daemon"
    assert "but not for bin" in livy.yarn("-kill", app, HADOOP_PROXY_USER="bin")
    assert "Killing application" in livy.yarn("-kill", app, HADOOP_PROXY_USER="daemon")
    assert "daemon killed it" in cluster.json("why", job)["message"]


@pytest.mark.parametrize("level", ["integrity", "privacy"])
def test_hadoops_client_protects_its_calls_with_a_ticket_and_with_a_token(secured, visitor, level):
    cluster = secured("--rpc-protection", level)
    cluster.start_agent()
    cluster.await_node()
    # Their list takes more than one wrapped message.
    names = [f"{number}{'x' * 200}" for number in range(200)]
    for name in names:
        job = {"name": name, "command": ["true"], "resources": {"memory_mb": 64, "millicores": 100}}
        assert request(cluster, "POST", "/api/v1/jobs", body=json.dumps(job).encode())[0] == 200
    holder = visitor()
    holder.env["CREEL_TOKEN"] = token(cluster, "bin")
    for user in (visitor("Ada"), holder):
        listed = user.yarn("-list", "-appStates", "ALL")
        assert all(name in listed for name in names), listed[-3000:]
    wanted = f"only with hadoop.rpc.protection={level}".encode()
    assert wanted in Rpc(cluster).call("ApplicationClientProtocol", "getClusterMetrics")
    plain = Rpc(cluster, secret=holder.env["CREEL_TOKEN"].partition(".")[0])
    assert wanted in plain.call("ApplicationClientProtocol", "getClusterMetrics")


def test_no_ticket_and_an_expired_one_are_named(secured, visitor):
    secured()
    brief, none = visitor("Ada", "-l", "1s"), visitor()
    assert "there is no Kerberos ticket; run kinit" in none.creel("jobs", check=False).stderr
    status, body = none.curl("/api/v1/jobs")
    assert status == 401 and "no Kerberos ticket was shown" in body
    said = visitor("Ada").yarn("-list", KRB5CCNAME=none.env["KRB5CCNAME"])
    assert "has no Kerberos ticket, or an expired one" in said, said
    eventually(lambda: "ticket has expired; run kinit" in brief.creel("jobs", check=False).stderr)


@pytest.mark.parametrize(("ahead", "cause"), [(900, "set them by NTP"), (7200, "has expired")])
def test_the_managers_clock_is_named(secured, daemons, visitor, ahead, cause):
    daemons.set_manager_clock(ahead)
    for said in refusals(secured(), visitor("Ada", "-l", "1h")):
        assert cause in said


def test_a_wrong_service_name_and_a_missing_key_are_named(secured, visitor, realm):
    cluster = secured()
    realm.keytab("elsewhere", "imap/localhost")
    for said in refusals(cluster, visitor("Ada"), "imap"):
        assert "a service name that this server does not have" in said
        assert f"imap/localhost@{NAME}" in said and f"It has HTTP/localhost@{NAME}, rm/" in said
    assert visitor("Ada").curl("/api/v1/jobs", "--service-name", "rm")[0] == 200

    realm.run("kadmin.local", "cpw", "-randkey", "HTTP/localhost")
    ada = visitor("Ada")
    assert all("keytab lacks the key" in it and "kvno 2" in it for it in refusals(cluster, ada))
    realm.keytab("manager", "HTTP/localhost")
    assert ada.json("jobs") == []

    realm.run("kadmin.local", "delprinc", "-force", "HTTP/localhost")
    assert "the KDC does not know that name" in visitor("Ada").creel("jobs", check=False).stderr


def test_a_keytab_that_will_not_do_stops_the_start(shell, realm, tmp_path):
    (tmp_path / "text").write_text("a password\n")
    keytab = realm.keytab("web", "HTTP/localhost")
    for flags, cause in [
        ([tmp_path / "absent"], "No such file"),
        ([tmp_path / "text"], "write one with kadmin's ktadd"),
        ([keytab, "--principal=rm/_HOST"], f"no key for rm/_HOST, only for HTTP/localhost@{NAME}"),
        ([realm.keytab("user", "ada")], "is no service's principal"),
        ([keytab, "--auth-to-local=RULE:[1:$1"], "a `]` is missing"),
    ]:
        start = ["manager", "--port=0", "--rpc-port=0", "--keytab", *flags]
        done = shell.creel(*start, check=False, env=shell.env | realm.env, timeout=30)
        assert done.returncode == 2 and cause in done.stderr, done.stderr


def test_without_the_library_only_kerberos_is_refused(shell, realm):
    library = next(Path("/usr/lib").glob("*/libgssapi_krb5.so.2")).resolve()
    hide = ["unshare", "--mount", "sh", "-c", f'mount --bind /dev/null {library} && exec "$@"', "-"]
    shell.run(*hide, CREEL, "up", "--", CREEL, "run", "--", "true")
    done = shell.run(*hide, CREEL, "manager", "--keytab", realm.keytab("m", "rm/m"), check=False)
    assert done.returncode == 2 and "install libgssapi-krb5-2" in done.stderr


def test_hadoops_files_give_the_defaults(daemons, visitor, realm, tmp_path):
    settings = {
        "hadoop.security.auth_to_local": "\r\n  RULE:[1:$1]/L\r\n  DEFAULT\r\n",
        "hadoop.rpc.protection": " Privacy, integrity",
        "yarn.resourcemanager.principal": f"other/_HOST@{NAME}",
    }
    lines = [
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    ]
    (tmp_path / "core-site.xml").write_text(
        f"\ufeff<configuration>{''.join(lines)}</configuration>"
    )
    daemons.env |= realm.env | {"HADOOP_CONF_DIR": str(tmp_path)}
    daemons.start_manager("--keytab", realm.keytab("manager", "rm/localhost", "other/localhost"))
    ada = visitor("Ada")
    # With no HTTP principal, `creel` asks for the one that the manager names.
    assert "as ada" in ada.creel("login", "--kerberos").stdout
    assert json.loads(ada.curl("/api/v1/cluster", "--service-name", "rm")[1])["user"] == "ada"
    assert json.loads(request(daemons, "GET", "/api/v1/security")[1]) == {
        "principal": f"other/localhost@{NAME}",
        "rpc_protection": "privacy,integrity",
    }


def test_every_route_and_call_refuses_a_stranger_whatever_ticket_it_shows(secured, visitor, realm):
    cluster = secured()
    cluster.start_agent()
    cluster.await_state(cluster.detach("--", "sleep", "600"), "running")
    ada, stray = visitor("Ada"), visitor(STRAY)
    realm.keytab("elsewhere", "imap/localhost")

    def negotiate(ticket):
        return {"Authorization": f"Negotiate {ticket}"}

    replayed, genuine = ada.ticket(), base64.b64decode(ada.ticket())
    assert request(cluster, "GET", "/api/v1/jobs", negotiate(replayed), NOBODY)[0] == 200
    altered = base64.b64encode(genuine[:-1] + bytes([genuine[-1] ^ 1])).decode()
    assert set(statuses(cluster, uid=NOBODY).values()) == {401}
    for ticket in [replayed, altered, ada.ticket("imap"), "bm9uc2Vuc2U=", ""]:
        # Even on the owner's own socket.
        assert set(statuses(cluster, headers=negotiate(ticket)).values()) == {401}
        for call in calls():
            assert b"AccessControlException" in KerberosRpc(cluster, ticket).call(*call), call
    for call in calls():
        assert b"no Kerberos ticket was shown" in Rpc(cluster, uid=NOBODY).call(*call), call

    unmapped = f"the principal {STRAY}@{NAME} maps to no user"
    for name, method, path in [*routes(cluster), *undescribed_routes()]:
        status, body = stray.curl(path, "-X", method)
        assert status == 401 and unmapped in body, name
    assert unmapped in stray.creel("jobs", check=False).stderr
    assert unmapped in ada.yarn("-list", KRB5CCNAME=stray.env["KRB5CCNAME"])
    assert [job["state"] for job in cluster.json("jobs")] == ["running"]
