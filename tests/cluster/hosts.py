"""Hosts made of network namespaces, and real clusters on them. It needs root."""

import contextlib
import os
import signal
import subprocess

from harness import CREEL, Client, clean_environment, eventually, processes_mentioning

SMALL_NODE = ("--memory", "2g", "--cores", "4")


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Host(Client):
    def __init__(self, network, name, address):
        self.name, self.address = name, address
        self.namespace, self.switch = f"{network.prefix}-{name}", network.switch
        self.home = network.home / name
        self.home.mkdir()
        self.daemons = {}
        env = clean_environment(self.home) | {"SPARK_LOCAL_IP": address} | network.variables
        super().__init__(env, ["nsenter", f"--net=/run/netns/{self.namespace}"])
        ip("netns", "add", self.namespace)
        cable = ("type", "veth", "peer", "name", "eth0", "netns", self.namespace)
        ip("-n", self.switch, "link", "add", name, *cable)
        ip("-n", self.switch, "link", "set", name, "master", "br0", "up")
        ip("-n", self.namespace, "address", "add", f"{address}/24", "dev", "eth0")
        for device in ["lo", "eth0"]:
            ip("-n", self.namespace, "link", "set", device, "up")

    def start(self, name, *command):
        """Starts a daemon; with no command, the one that had this name."""
        command = command or self.daemons[name].args[len(self.prefix) :]
        self.daemons[name] = self.spawn(*command, log=self.home / f"{name}.log")

    def kill(self, name, how=signal.SIGKILL):
        self.daemons[name].send_signal(how)
        self.daemons[name].wait(60)

    def plug(self, connected):
        """Unplugged, its packets vanish: nobody is told."""
        ip(
            "-n",
            self.switch,
            "link",
            "set",
            self.name,
            *(["master", "br0"] if connected else ["nomaster"]),
        )

    def own(self, *arguments, **options):
        """A command to the manager on this host, as its owner."""
        env = self.env | {"CREEL_URL": "http://127.0.0.1:8088", "CREEL_TOKEN": ""}
        return self.creel(*arguments, env=env, **options)

    def leads(self):
        return self.own("nodes", check=False).returncode == 0


class Network:
    """A bridge in a namespace of its own, so that nothing touches the machine's network."""

    def __init__(self, home):
        self.home, self.prefix, self.hosts = home, f"creel{os.getpid()}", []
        self.switch = f"{self.prefix}-switch"
        # For the hosts made from now on.
        self.variables = {"AWS_EC2_METADATA_DISABLED": "true"}
        ip("netns", "add", self.switch)
        ip("-n", self.switch, "link", "add", "br0", "type", "bridge")
        ip("-n", self.switch, "link", "set", "br0", "up")

    def host(self, name):
        self.hosts.append(Host(self, name, f"10.77.0.{len(self.hosts) + 1}"))
        return self.hosts[-1]

    def cluster(self, nodes=3, standby=False, flags=()):
        """Sets `managers`, `nodes`, and `user`, a host that is logged in as an administrator."""
        self.user = self.host("user")
        self.managers = [self.host(f"manager{number}") for number in range(1 + standby)]
        if standby:
            url = f"http://{self.user.address}:2379"
            etcd = (f"--listen-client-urls={url}", f"--advertise-client-urls={url}")
            self.user.start("etcd", "etcd", f"--data-dir={self.user.home}/etcd", *etcd)
            eventually(lambda: "ready to serve" in (self.user.home / "etcd.log").read_text())
            flags = (*flags, f"--store=etcd://{self.user.address}:2379/test")
        for host in self.managers:
            where = ("--dir", host.home / "manager", "--bind", host.address)
            host.start("manager", CREEL, "manager", *where, *flags)
            eventually(self.managers[0].leads)

        def token(*words):
            return self.managers[0].own("token", "create", *words).stdout

        self.url = ",".join(f"https://{host.address}:8088" for host in self.managers)
        self.user.creel("login", "--url", self.url, input=token("root", "--admin"))
        (self.home / "agent.token").write_text(token("nodes", "--agent"))
        self.nodes = [self.host(f"node{number}") for number in range(nodes)]
        for host in self.nodes:
            join = ("--url", self.url, "--token-file", self.home / "agent.token")
            where = ("--dir", host.home / "agent", "--name", host.name, "--bind", host.address)
            host.start("agent", CREEL, "agent", *join, *where, *SMALL_NODE, "--allow-root")
        self.await_nodes()
        return self

    def await_nodes(self):
        def ready():
            return self.user.creel("nodes", check=False).stdout.count(" ready ")

        eventually(lambda: ready() == len(self.nodes), 60)

    def close(self):
        daemons = [daemon for host in self.hosts for daemon in host.daemons.values()]
        for daemon in daemons:
            daemon.send_signal(signal.SIGCONT)
            daemon.send_signal(signal.SIGINT)
        for daemon in daemons:
            with contextlib.suppress(subprocess.TimeoutExpired):
                daemon.wait(20)
            daemon.kill()
        for pid in processes_mentioning(f"{self.home}/"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for namespace in [self.switch, *(host.namespace for host in self.hosts)]:
            ip("netns", "delete", namespace)
        for log in self.home.glob("*/*.log"):
            assert "panicked" not in log.read_text(errors="replace"), log
