"""What each view of the page costs a manager and a browser, at 10,000 nodes and 100,000 jobs.

The manager is real. The agents are stand-ins that speak the link protocol and run nothing.
Usage: page_scale.py CREEL [NODES [SCREENSHOT]]
"""

import asyncio
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from playwright.async_api import async_playwright

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

REPEATS = 7
SUBMITTERS = 200
HEARTBEAT_SECONDS = 4
# A view, what shows that it is drawn, and the route that feeds it.
VIEWS = [
    ("", ".tile", "/api/v1/overview"),
    ("jobs", "tbody tr", "/api/v1/jobs?limit=101"),
    ("jobs?search=absent", ".empty", "/api/v1/jobs?limit=101&search=absent"),
    ("nodes", "tbody tr", "/api/v1/overview/nodes"),
]
OTHER_ROUTES = ["/metrics", "/api/v1/usage?by_name=true"]


async def ask(stream: Stream, route: str, body: Any = None, headers: str = "") -> bytes:
    reader, writer = stream
    data = b"" if body is None else json.dumps(body).encode()
    head = f"{'POST' if data else 'GET'} {route} HTTP/1.1\r\nHost: localhost\r\n{headers}"
    head += f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    writer.write(head.encode() + data)
    answer = (await reader.readuntil(b"\r\n\r\n")).decode()
    length = int(answer.partition("content-length: ")[2].partition("\r")[0] or 0)
    content = await reader.readexactly(length)
    assert answer.split()[1] in ("200", "101"), content
    return content


async def play_agent(stream: Stream, number: int) -> None:
    """Ends `true` at once, and keeps anything else running."""
    reader, writer = stream
    readings: list[Any] = []
    usage = {"memory_mb": 0, "peak_memory_mb": 0, "cpu_ms": 0, "activity": "busy"}

    def send(kind: str, body: Any) -> None:
        frame = json.dumps({kind: body}).encode()
        writer.write(len(frame).to_bytes(4, "big") + frame)

    def beat() -> None:
        send("usage", readings)
        readings.clear()
        asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, beat)

    node = {
        **{"name": f"node{number}", "host": f"node{number}", "rack": f"/rack{number // 40}"},
        **{"capacity": {"memory_mb": 64 << 10, "millicores": 16_000}, "labels": []},
        **{"rpc_port": 1, "http_port": 1, "capabilities": ["native"], "enforcement": "none"},
    }
    send("hello", {"version": 1, "node": node, "running": [], "exited": []})
    beat()
    while True:
        frame = await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big"))
        if (order := json.loads(frame)) != "ping" and (launch := order.get("launch")):
            event = {"container": launch[0]["container"], "at": int(time.time() * 1000)}
            send("started", event)
            if launch[1]["native"]["arguments"] == ["true"]:
                rest = {"usage": usage, "has_output": False, "findings": []}
                send("exited", event | rest | {"exit": {"code": 0}})
            else:
                used = {"memory_mb": random.randrange(1 << 10, 28 << 10)}
                readings.append([event["container"], usage | used])


async def submit(port: int, count: int, program: str, gigabytes: int) -> None:
    numbers = iter(range(count))
    job = {"command": [program], "resources": {"memory_mb": gigabytes << 10, "millicores": 1000}}

    async def submitter() -> None:
        stream = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            await ask(stream, "/api/v1/jobs", job | {"name": f"{program}-{number % 500}"})
        stream[1].close()

    await asyncio.gather(*(submitter() for _ in range(SUBMITTERS)))


async def route_cost(port: int, manager: int, route: str) -> str:
    def cpu_ms() -> float:
        threads = Path(f"/proc/{manager}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6

    costs = []
    for _ in range(REPEATS):
        stream = await asyncio.open_connection("127.0.0.1", port)
        before, began = cpu_ms(), time.monotonic()
        size = len(await ask(stream, route))
        costs.append(cpu_ms() - before)
        stream[1].close()
        # Past the time for which an overview is served again.
        await asyncio.sleep(10 * (time.monotonic() - began) if route == VIEWS[0][2] else 0.1)
    return f"{route}: {size >> 10} kB, {statistics.median(costs):.0f} ms of the manager's CPU"


async def measure(port: int, manager: int, screenshot: list[str]) -> None:
    for route in [route for _, _, route in VIEWS] + OTHER_ROUTES:
        print(await route_cost(port, manager, route), flush=True)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, drawn, _ in VIEWS:
            page = await browser.new_page()
            tools = await page.context.new_cdp_session(page)
            await tools.send("Performance.enable", {"timeDomain": "threadTicks"})
            await page.goto(f"http://127.0.0.1:{port}/#/{view}")
            await page.wait_for_selector(drawn, timeout=120_000)
            metrics = (await tools.send("Performance.getMetrics"))["metrics"]
            [seconds] = [it["value"] for it in metrics if it["name"] == "TaskDuration"]
            print(f"/#/{view}: {seconds * 1000:.0f} ms of the tab's CPU to load", flush=True)
            if screenshot and not view:
                await page.screenshot(path=screenshot[0], full_page=True)
            await page.close()


async def fill_and_measure(port: int, manager: int, nodes: int, screenshot: list[str]) -> None:
    agents = []
    for number in range(1, nodes + 1):
        stream = await asyncio.open_connection("127.0.0.1", port)
        await ask(stream, "/api/v1/link", headers="Connection: upgrade\r\nUpgrade: creel-link\r\n")
        agents.append(asyncio.create_task(play_agent(stream, number)))
    await submit(port, nodes * 79 // 10, "true", 1)
    await submit(port, nodes * 2, "sleep", 28)
    await submit(port, nodes // 10, "sleep", 48)
    await asyncio.sleep(2 * HEARTBEAT_SECONDS)
    overview = json.loads(await ask(await asyncio.open_connection("127.0.0.1", port), VIEWS[0][2]))
    print("nodes", overview["nodes"], "jobs", overview["jobs"], flush=True)
    await measure(port, manager, screenshot)
    assert not any(agent.done() for agent in agents), "a stand-in agent lost its link"


def main() -> None:
    creel, nodes = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 10_000
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--dir={folder}", "--port=0", "--rpc-port=0", "--log-level=warn"]
        with subprocess.Popen([creel, "manager", *flags]) as manager:
            try:
                while not (url := Path(folder, "url")).exists() and manager.poll() is None:
                    time.sleep(0.05)
                port = int(url.read_text().rpartition(":")[2])
                asyncio.run(fill_and_measure(port, manager.pid, nodes, sys.argv[3:]))
            finally:
                manager.kill()


if __name__ == "__main__":
    main()
