"""A large job among small ones, live."""

import math

SMALL_RUN_S = 2


def busy_share(containers, nodes, start, end, slots):
    """How much of these nodes' room had a container in it between two moments."""
    overlaps = (
        min(container["finished_ms"] or math.inf, end) - max(container["granted_ms"], start)
        for container in containers
        if container["node"] in nodes
    )
    return sum(max(overlap, 0) for overlap in overlaps) / ((end - start) * slots * len(nodes))


def test_a_whole_node_job_starts_behind_a_backlog_while_other_nodes_stay_busy(up):
    cluster = up("--nodes", "3", "--memory", "4g", "--cores", "4")

    def small(seconds):
        return cluster.detach("--name", "small", "--memory", "1g", "--", "sleep", seconds)

    # The first ones end at different moments, so that no node empties by itself.
    smalls = [small(SMALL_RUN_S * (1 + index % 4) / 4) for index in range(12)]
    smalls += [small(SMALL_RUN_S) for _ in range(48)]
    large = cluster.detach("--name", "large", "--memory", "4g", "--cores", "4", "--", "true")
    smalls += [small(SMALL_RUN_S) for _ in range(24)]
    cluster.creel("wait", large)

    job = cluster.job(large)
    submitted, started = job["submitted_ms"], job["started_ms"]
    containers = [container for it in smalls for container in cluster.job(it)["history"]]
    others = {"node1", "node2", "node3"} - {job["history"][0]["node"]}
    busy = busy_share(containers, others, submitted, started, slots=4)
    print(f"waited {started - submitted} ms, others {busy:.1%} busy, {job['held_idle_mb_s']} MB·s")
    assert started - submitted <= 3 * SMALL_RUN_S * 1000
    assert busy >= 0.9
    assert job["held_idle_mb_s"] > 0
