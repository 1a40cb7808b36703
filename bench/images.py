"""What a start in a cached image costs, beside a bare `runc run` of the same image. As root."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STARTS = 200
REPEATS = 3


def seconds_each(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True)
    return (time.perf_counter() - began) / STARTS


def measure(creel: str, folder: Path) -> None:
    """Runs inside `creel up`, whose node has one core, so starts come one at a time."""
    run = [creel, "run", "--image", f"oci:{folder}/image:v1"]
    subprocess.run([*run, "--", "true"], check=True)
    loop = f"for n in $(seq {STARTS}); do runc --root {folder}/state run -b $0 bench-$$-$n; done"
    pairs = [
        (
            seconds_each(*run, f"--count={STARTS}", "--", "true"),
            seconds_each("sh", "-ec", loop, folder / "bundle"),
        )
        for _ in range(REPEATS)
    ]
    ours, bare = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    print(f"creel run --image {ours:.1f} ms, runc run {bare:.1f} ms: {ours / bare:.2f} times")


def build(folder: Path) -> None:
    root, image = folder / "root", f"{folder}/image:v1"
    libraries = subprocess.check_output(["ldd", "/bin/true"], text=True).split()
    files = ["/bin/true", *(word for word in libraries if word.startswith("/"))]
    root.mkdir()
    for command in (
        ["cp", "--parents", "--dereference", *files, str(root)],
        ["umoci", "init", "--layout", f"{folder}/image"],
        ["umoci", "new", "--image", image],
        ["umoci", "insert", "--image", image, str(root), "/"],
        ["umoci", "unpack", "--image", image, f"{folder}/bundle"],
    ):
        subprocess.run(command, check=True)
    config = folder / "bundle/config.json"
    spec = json.loads(config.read_text())
    spec["process"] |= {"args": ["/bin/true"], "terminal": False}
    # Creel's containers are on the host's network, which is the cheaper.
    spaces = spec["linux"]["namespaces"]
    spec["linux"]["namespaces"] = [it for it in spaces if it["type"] != "network"]
    config.write_text(json.dumps(spec))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        measure(sys.argv[1], Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            build(Path(scratch))
            inside = [sys.executable, __file__, sys.argv[1], scratch]
            subprocess.run([sys.argv[1], "up", "--cores=1", "--", *inside], check=True)
