"""Builds OCI images out of this machine's own programs, and serves them from a real registry."""

import contextlib
import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import eventually

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"
TOOLS = ("sh", "bash", "cat", "ls", "id", "sleep", "true", "tail", "head", "grep", "touch", "env")
UNNEEDED = {"site-packages", "test", "__pycache__", "src.zip"}
# The password of `ann` is `opensesame`.
HTPASSWD = "ann:$2b$04$bzLNBeCJwrgKEzLYK/DTCulLcaUGbhNAhS79q0TukvZ0qWRc9faqC\n"


def libraries(programs: Iterable[Path | str]) -> set[str]:
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listed))


def host_layer(paths: Sequence[Path] = (), tools: Sequence[str] = TOOLS) -> bytes:
    """The tools in /bin, the paths where they are here, and the libraries that all need."""
    programs = {f"bin/{name}": shutil.which(name, path="/usr/bin:/bin") or name for name in tools}
    files = {it for path in paths for it in [path, *path.rglob("*")] if it.is_file()}
    files = {it for it in files if not UNNEEDED & set(it.parts)}
    needed = libraries([*programs.values(), *(it for it in files if it.suffix == ".so")])
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for name, program in programs.items():
            archive.add(program, name)
        for file in sorted({os.path.normpath(it) for it in [*needed, *files]}):
            archive.add(file)
    return packed.getvalue()


def layer(entries: Mapping[str, str | bytes | Path]) -> bytes:
    """Each entry is a file's contents, or as a `Path`, a link's target."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, what in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(what, Path):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(what)
                archive.addfile(entry)
            else:
                data = what.encode() if isinstance(what, str) else what
                entry.size, entry.mode = len(data), 0o700
                archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def write_layout(
    folder: Path,
    layers: Sequence[bytes],
    environment: Sequence[str] = (),
    architecture: str = ARCHITECTURE,
) -> str:
    """Gives its reference."""
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def store(kind: str, data: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(data).hexdigest()
        (folder / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    config = {
        "os": "linux",
        "architecture": architecture,
        "config": {"Env": environment},
        "rootfs": {
            "type": "layers",
            "diff_ids": [f"sha256:{hashlib.sha256(it).hexdigest()}" for it in layers],
        },
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": store("config.v1+json", json.dumps(config).encode()),
        "layers": [
            store("layer.v1.tar+gzip", gzip.compress(it, int(len(it) < 1 << 20), mtime=0))
            for it in layers
        ],
    }
    entry = store("manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {"org.opencontainers.image.ref.name": "v1"}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{folder}:v1"


class Registry:
    def __init__(self, folder: Path, port: int) -> None:
        self.log, self.host = folder / "log", f"127.0.0.1:{port}"

    def push(self, layout: str, name: str, *flags: str) -> str:
        reference = f"{self.host}/{name}"
        copy = ["skopeo", "--insecure-policy", "copy", "-q", "--dest-tls-verify=false"]
        login = "--dest-creds=ann:opensesame"
        subprocess.run([*copy, login, *flags, layout, f"docker://{reference}"], check=True)
        return reference

    def downloads(self, name: str) -> list[str]:
        """The digests of the blobs that were fetched, as often as they were."""
        return re.findall(rf'"GET /v2/{name}/blobs/(sha256:\w+) \S+ 200', self.log.read_text())


@contextlib.contextmanager
def registry(folder: Path, private: bool = False) -> Iterator[Registry]:
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        served = Registry(folder, free.getsockname()[1])
    config: dict[str, Any] = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": served.host},
    }
    if private:
        (folder / "htpasswd").write_text(HTPASSWD)
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    (folder / "config.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", str(folder / "config.yml")]
    with served.log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            eventually(lambda: "listening on" in served.log.read_text())
            yield served
        finally:
            process.kill()
