"""Who may do what: every HTTP route and YARN call, against every kind of caller."""

import base64
import hashlib
import http.client
import json
import os
import re
import shutil
import socket
import struct
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import CREEL, REPO, Client, as_user

NOBODY = 65534
NODE_CALLS = [
    ("ResourceTracker", method)
    for method in ["registerNodeManager", "nodeHeartbeat", "unRegisterNodeManager"]
]
FOR_OWNERS = {
    "PATCH /jobs/{id}",
    *(f"POST /jobs/{{id}}/{verb}" for verb in ["kill", "pause", "resume", "rerun"]),
    *(f"GET /jobs/{{id}}/{verb}" for verb in ["logs", "exec"]),
}
FOR_ADMINS = re.compile(r"/cluster/|/queues/reload|/tokens|/link|(POST|DELETE) /nodes/")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def connect(port, uid=None):
    """A loopback connection whose socket belongs to `uid`."""
    if uid is not None:
        os.seteuid(uid)
    try:
        connection = socket.socket()
    finally:
        os.seteuid(os.getuid())
    connection.settimeout(30)
    connection.connect(("127.0.0.1", port))
    return connection


def request(cluster, method, path, headers=None, uid=None, body=b"{}"):
    port = urlsplit(cluster.url).port
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.sock = connect(port, uid)
    headers = {"Content-Type": "application/json"} | (headers or {})
    connection.request(method, path, None if method == "GET" else body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def routes(cluster):
    """Every route that the manager describes, aimed at job 1, node1 and token 1."""
    document = json.loads(request(cluster, "GET", "/api/v1/openapi.json")[1])
    for template, methods in document["paths"].items():
        path = template.replace("{id}", "1").replace("{name}", "node1")
        for method in methods:
            yield f"{method.upper()} {template.removeprefix('/api/v1')}", method.upper(), path


def undescribed_routes():
    """YARN's REST routes, as their source lists them, and the few others outside OpenAPI."""
    source = (REPO / "crates/manager/src/http/rest/mod.rs").read_text()
    paths = ["/metrics", "/proxy/1/", "/node/containerlogs/1", "/api/v1/openapi.json"]
    yield from ((f"GET {path}", "GET", path) for path in paths)
    for template, handlers in re.findall(r'\.route\("([^"]+)", (.*)', source):
        path = "/ws/v1/cluster" + re.sub(r"\{.*?\}", "1", template)
        for method in re.findall(r"\b(get|put|post)\(", handlers):
            yield f"{method.upper()} {path}", method.upper(), path


def token(cluster, *flags):
    return cluster.creel("token", "create", *flags).stdout.strip()


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.fixture
def busy(cluster):
    """A cluster whose job 1 must still be running, untouched, after the test."""
    cluster.await_state(cluster.detach("--", "sleep", "600"), "running")
    yield cluster
    assert [job["state"] for job in cluster.json("jobs")] == ["running"]


def statuses(cluster, **how):
    table = [*routes(cluster), *undescribed_routes()]
    found = {name: request(cluster, *rest, **how)[0] for name, *rest in table}
    assert len(found) > 45
    return found


@needs_root
def test_another_local_user_is_refused_on_every_route(busy):
    assert set(statuses(busy, uid=NOBODY).values()) == {401}


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Host": "rebound.example"}],
)
def test_a_page_from_another_origin_is_refused_on_every_route(busy, headers):
    assert set(statuses(busy, headers=headers).values()) == {403}


def test_a_revoked_or_altered_token_is_refused_on_every_route(busy):
    revoked, valid = token(busy, "ada", "--admin"), token(busy, "ada", "--admin")
    busy.creel("token", "revoke", "1")
    altered = valid[:12] + ("A" if valid[12] != "A" else "B") + valid[13:]
    assert request(busy, "GET", "/api/v1/jobs", bearer(valid))[0] == 200
    for secret in [revoked, altered, "nonsense"]:
        assert set(statuses(busy, headers=bearer(secret)).values()) == {401}
    assert valid not in busy.creel("token", "list", "--json").stdout + busy.log.read_text()


def test_another_users_token_reads_but_neither_changes_nor_sees_logs(busy):
    headers = bearer(token(busy, "ada"))
    for name, method, path in routes(busy):
        if name != "GET /jobs/{id}/end":
            refused = request(busy, method, path, headers)[0] == 403
            assert refused == (name in FOR_OWNERS or bool(FOR_ADMINS.search(name))), name


@needs_root
def test_a_session_opens_only_links_and_a_pass_only_one_jobs_page(busy):
    def ask(path, headers, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", urlsplit(busy.url).port)
        connection.sock = connect(connection.port, NOBODY)
        connection.request(method, path, headers=headers)
        return connection.getresponse()

    begun = ask("/api/v1/session", bearer(token(busy, "ada", "--admin")), "POST")
    session, switch = [it.split(";")[0] for it in begun.headers.get_all("Set-Cookie")]
    cookies = {"Cookie": f"{session}; {switch}"}
    opened = {name for name, it in statuses(busy, headers=cookies, uid=NOBODY).items() if it != 401}
    assert opened == {"GET /proxy/1/", "GET /node/containerlogs/1"}
    assert ask("/proxy/1/", {"Cookie": session}).status == 401
    assert ask("/proxy/1/", cookies | {"Sec-Fetch-Site": "cross-site"}).status == 403
    link = {"Accept": "text/html", "Sec-Fetch-Site": "cross-site"}
    assert b"Another site" in ask("/proxy/1/jobs/job/kill/?id=0", cookies | link).read()

    with_pass = ask("/proxy/1/", cookies | link).headers["Location"]
    assert ask(with_pass, {}).status == 200
    forged = [
        re.sub(r"_0001/$", "_0002/", with_pass),
        with_pass.replace("/pass/W", "/pass/X"),
        f"/pass/{session.partition('=')[2]}/proxy/1/",
    ]
    assert [ask(path, {}).status for path in forged] == [401] * 3
    busy.creel("token", "revoke", "1")
    assert ask(with_pass, {}).status == ask("/proxy/1/", cookies).status == 401


def test_an_agent_token_serves_only_the_link(busy):
    found = statuses(busy, headers=bearer(token(busy, "nodes", "--agent")))
    assert {name for name, status in found.items() if status != 403} == {"GET /link"}


@needs_root
def test_another_user_submits_after_logging_in_and_not_before(cluster):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        program = shutil.copy(CREEL, f"{folder}/program")
        env = {"CREEL_URL": cluster.url, "XDG_CONFIG_HOME": folder, "PATH": "/usr/bin:/bin"}
        other = Client(env, as_user())
        refused = other.run(program, "run", "--", "true", check=False, cwd=folder)
        assert "creel login" in refused.stderr
        other.run(program, "login", input=token(cluster, "ada"), cwd=folder)
        other.run(program, "run", "--", "true", cwd=folder)
        assert (Path(folder) / "creel/login.json").stat().st_mode & 0o077 == 0
    assert [job["user"] for job in cluster.json("jobs")] == ["ada"]


def test_a_body_past_the_limit_is_refused_with_the_limit(cluster):
    body = json.dumps({"command": ["echo", "x" * (2 << 20)]}).encode()
    status, answer = request(cluster, "POST", "/api/v1/jobs", body=body)
    assert (status, json.loads(answer)["code"]) == (413, "too-large-a-request")


def field(number, value):
    """One protobuf field: a small number, or bytes."""
    if isinstance(value, int):
        return bytes([number << 3]) + varint(value)
    return bytes([number << 3 | 2]) + varint(len(value)) + value


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


class Rpc:
    """Hadoop IPC by hand, written from the wire format and apart from Creel's own client."""

    def __init__(self, cluster, uid=None, secret=None, context=b""):
        port = json.loads(request(cluster, "GET", "/api/v1/cluster")[1])["rpc_port"]
        self.socket = connect(port, uid)
        self.socket.sendall(b"hrpc\x09\x00" + (b"\xdf" if secret else b"\x00"))
        self.refusal = self.prove(secret) if secret else b""
        self.send(-3, context)

    def prove(self, secret):
        blob = base64.urlsafe_b64decode(secret.removeprefix("creel_") + "==")
        identifier = blob[2 : 2 + blob[1]]
        user, password = map(base64.b64encode, (identifier, blob[4 + blob[1] :][:20]))
        self.send(-33, field(2, 1))
        nonce = re.search(rb'nonce="([^"]+)"', self.receive())[1]

        def md5(*parts):
            return hashlib.md5(b":".join(parts))

        session = md5(md5(user, b"default", password).digest(), nonce, b"c").hexdigest().encode()
        target = md5(b"AUTHENTICATE", b"/default").hexdigest().encode()
        proof = md5(session, nonce, b"00000001", b"c", b"auth", target).hexdigest().encode()
        self.send(
            -33, field(2, 2) + field(3, b'username="%s",cnonce="c",response=%s' % (user, proof))
        )
        answer = self.receive()
        return b"" if b"rspauth" in answer else answer

    def send(self, call, *messages):
        header = field(3, call << 1 ^ call >> 31) + field(4, b"")
        frame = b"".join(varint(len(message)) + message for message in (header, *messages))
        self.socket.sendall(struct.pack(">I", len(frame)) + frame)

    def receive(self):
        (length,) = struct.unpack(">I", self.socket.recv(4, socket.MSG_WAITALL))
        return self.socket.recv(length, socket.MSG_WAITALL)

    def call(self, protocol, method, body=b""):
        if self.refusal:
            return self.refusal
        package = "server.api" if protocol == "ResourceTracker" else "api"
        name = f"org.apache.hadoop.yarn.{package}.{protocol}PB".encode()
        self.send(1, field(1, method.encode()) + field(2, name) + field(3, 1), body)
        return self.receive()


def calls():
    """Every method that the adapter's source answers to."""
    sources = (REPO / "crates/manager/src/yarn").glob("*.rs")
    text = "".join(source.read_text() for source in sources)
    methods = set(re.findall(r'"([a-z]+[A-Z]\w+|allocate)" =>', text))
    assert {"submitApplication", "forceKillApplication", "allocate"} <= methods
    for method in sorted(methods):
        for protocol in ["ApplicationClientProtocol", "ApplicationMasterProtocol"]:
            yield protocol, method
    yield from NODE_CALLS


@needs_root
def test_another_local_user_is_refused_on_every_call(busy):
    for call in calls():
        assert b"AccessControlException" in Rpc(busy, uid=NOBODY).call(*call), call


def test_a_revoked_token_is_refused_on_every_call_even_on_an_open_connection(busy):
    secret = token(busy, "ada")
    already_open = Rpc(busy, secret=secret)
    assert b"Exception" not in already_open.call("ApplicationClientProtocol", "getClusterMetrics")
    busy.creel("token", "revoke", "1")
    assert b"is revoked" in already_open.call("ApplicationClientProtocol", "getClusterMetrics")
    for call in calls():
        assert b"is revoked" in Rpc(busy, secret=secret).call(*call), call


def test_another_users_token_neither_kills_a_job_nor_plays_a_master_or_node(busy):
    timestamp = json.loads(request(busy, "GET", "/api/v1/cluster")[1])["cluster_timestamp"]
    job = field(1, field(1, 1) + field(2, timestamp))
    rpc = Rpc(busy, secret=token(busy, "ada"))
    assert b"only its owner" in rpc.call("ApplicationClientProtocol", "forceKillApplication", job)
    for method in ["registerApplicationMaster", "allocate", "finishApplicationMaster"]:
        assert b"AccessControlException" in rpc.call("ApplicationMasterProtocol", method)
    for call in NODE_CALLS:
        assert b"list its address in --stock-nodes" in rpc.call(*call), call
