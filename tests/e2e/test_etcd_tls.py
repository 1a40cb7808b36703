"""A manager's store in a real etcd that wants TLS and a client certificate."""

import socket

from harness import eventually

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def test_each_side_proves_itself_and_a_failure_names_the_variables(daemons, tmp_path):
    def certify(name, *more):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        daemons.run("openssl", "req", "-x509", *NEW_KEY, *files, *more, cwd=tmp_path)

    certify("authority")
    certify("other")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for name in ("etcd", "creel"):
        certify(name, "-CA", "authority.pem", "-CAkey", "authority.key", *leaf)
    address, log = free_address(), tmp_path / "etcd.log"
    daemons.spawn(
        *["etcd", f"--listen-peer-urls=http://{free_address()}", "--client-cert-auth"],
        *[f"--{it}-client-urls=https://{address}" for it in ("listen", "advertise")],
        *["--cert-file=etcd.pem", "--key-file=etcd.key", "--trusted-ca-file=authority.pem"],
        log=log,
        cwd=tmp_path,
    )
    eventually(lambda: "ready to serve" in log.read_text())

    def variables(**files):
        return {f"CREEL_ETCD_{name}": str(tmp_path / file) for name, file in files.items()}

    own = {"CERT": "creel.pem", "KEY": "creel.key"}
    for scheme, files, cause in [
        ("etcds", own | {"CA": "other.pem"}, "UnknownIssuer; check CREEL_ETCD_CA"),
        ("etcds", {"CA": "authority.pem"}, "CREEL_ETCD_CERT"),
        ("etcds", {"CA": "absent.pem"}, "cannot read CREEL_ETCD_CA"),
        ("etcds", {"CERT": "creel.pem"}, "set both"),
        ("etcd", {"CA": "authority.pem"}, "write etcds://"),
    ]:
        start = ["manager", "--port=0", "--rpc-port=0", f"--store={scheme}://{address}/c"]
        done = daemons.creel(*start, env=daemons.env | variables(**files), check=False, timeout=60)
        assert done.returncode == 2 and cause in done.stderr, done.stderr

    daemons.manager_variables = variables(CA="authority.pem", **own)
    # The first member is down.
    daemons.start(f"--store=etcds://{free_address()},{address}/c")
    daemons.creel("run", "--", "true")
    assert not (daemons.dir / "state/state.db").exists()
