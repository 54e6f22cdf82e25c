"""Records what a real kube-proxy programs. It is opt-in: no test runs it.

    ./dev python -m tests.tasks.routing.record KUBE_PROXY tests/tasks/routing/recordings/NAME

It needs Linux, root, iproute2, and iptables or nft. It first moves into a new network namespace, so
the host's rules are never read or changed. The rules are read as text, and no packet is sent.
"""

import ctypes
import gzip
import json
import os
import re
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import click

from tasks.routing.model.services import join_address
from tasks.runtime.values.objects import ENDPOINT_SLICES, NAMESPACES, NODES, SERVICES
from tests.tasks.routing.generated import SERVICE_RANGES, ZONES, generate
from workers.local import binaries
from workers.local.processes import ProcessGroup, free_port
from workers.sandbox.servers import ApiServer, Etcd
from workers.systems import read_settings

CLONE_NEWNET = 0x40000000
NODE_IPS = {"IPv4": "127.0.0.1", "IPv6": "fd00:7::1"}  # kube-proxy serves no node port on ::1
TOOLS = {"IPv4": "iptables", "IPv6": "ip6tables"}
RESOURCES = {resource.kind: resource for resource in (NODES, SERVICES, ENDPOINT_SLICES)}
QUIET_SECONDS = 3


def run(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def leave_the_host_network():
    namespace = Path("/proc/thread-self/ns/net")
    host = namespace.readlink()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) or namespace.readlink() == host:
        cause = os.strerror(ctypes.get_errno())
        raise click.ClickException(f"Cannot make a network namespace: {cause}. Run this as root.")
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{NODE_IPS['IPv6']}/128", "dev", "lo")


class Iptables:
    """The output of iptables-save for one IP family."""

    ENDPOINT = "-A KUBE-SEP-"

    @staticmethod
    def clear():
        for tool in TOOLS.values():
            for table in ("nat", "filter"):
                run(tool, "-t", table, "--flush")
                run(tool, "-t", table, "--delete-chain")

    @staticmethod
    def saved():
        return {
            family: re.sub(r"(?m)^#.*|\[\d+:\d+\]", "", run(f"{tool}-save"))
            for family, tool in TOOLS.items()
        }

    def __init__(self, text):
        self._chains = defaultdict(list)
        for table, body in re.findall(r"^\*(\w+)\n(.*?)^COMMIT", text, re.M | re.S):
            for chain, rule in re.findall(r"^-A (\S+) (.*)", body, re.M):
                self._chains[table, chain].append(re.sub(r'--comment ("[^"]*"|\S+)', "", rule))

    def fate(self, ip, protocol, port, *, from_node=False):
        """Endpoints, `drop`, `reject`, or None if no rule knows it. No IP means a node port."""

        def matches(rule):
            options = dict(re.findall(r"(-d|-p|--dport) ([^\s/]+)", rule))
            return options == {"-p": protocol.lower(), "--dport": str(port)} | (
                {"-d": ip} if ip else {}
            )

        entry = self._chains["nat", "KUBE-SERVICES" if ip else "KUBE-NODEPORTS"]
        if endpoints := self._follow(filter(matches, entry), from_node):
            return sorted(endpoints)
        for chain in ("KUBE-SERVICES", "KUBE-EXTERNAL-SERVICES"):
            for rule in filter(matches, self._chains["filter", chain]):
                return re.search(r"-j (DROP|REJECT)", rule)[1].lower()
        return None

    def _follow(self, rules, from_node):
        found = set()
        for rule in rules:
            if "--src-type LOCAL" in rule and not from_node:
                continue
            if destination := re.search(r"--to-destination (\S+)", rule):
                return {destination[1]}
            if jump := re.search(r"-j (KUBE-(?:SVC|SVL|EXT|FW|SEP)-\S+)", rule):
                reached = self._follow(self._chains["nat", jump[1]], from_node)
                found |= reached
                if reached and "--probability" not in rule:
                    break
        return found


class Nftables:
    """The output of `nft list ruleset` for one IP family."""

    ENDPOINT = "dnat "

    @staticmethod
    def clear():
        run("nft", "flush", "ruleset")

    @staticmethod
    def saved():
        families = {"IPv4": "ip", "IPv6": "ip6"}
        return {family: run("nft", "list", "ruleset", name) for family, name in families.items()}

    def __init__(self, text):
        text = re.sub(r' comment "[^"]*"', "", text)
        self._chains = dict(re.findall(r"^\tchain (\S+) \{\n(.*?)^\t\}", text, re.M | re.S))
        self._maps = {
            name: dict(re.findall(r"((?:\S+ \. )?\w+ \. \d+) : (?:goto )?([^\s,]+)", body))
            for name, body in re.findall(r"^\tmap (\S+) \{\n(.*?)^\t\}", text, re.M | re.S)
        }

    def fate(self, ip, protocol, port, *, from_node=False):
        key = " . ".join(filter(None, (ip, protocol.lower(), str(port))))
        chain = self._maps["service-ips" if ip else "service-nodeports"].get(key)
        if chain and (endpoints := self._follow(chain, from_node)):
            return sorted(endpoints)
        verdict = self._maps["no-endpoint-services" if ip else "no-endpoint-nodeports"].get(key)
        return verdict and verdict.removesuffix("-chain")

    def _follow(self, chain, from_node):
        for rule in self._chains[chain].splitlines():
            if "fib saddr type local" in rule and not from_node:
                continue
            if destination := re.search(r"dnat (?:ip6? )?to (\S+)", rule):
                return {destination[1]}
            if targets := re.findall(r"goto ([^\s,]+)", rule):
                return {each for target in targets for each in self._follow(target, from_node)}
        return set()


MODES = {"iptables": Iptables, "nftables": Nftables}


def program(group, api, proxy, node, gates, mode):
    """The rules that kube-proxy settles on as this node."""
    reader = MODES[mode]
    reader.clear()
    process = group.spawn(
        f"kube-proxy-{node}",
        [
            proxy,
            f"--kubeconfig={api.kubeconfig}",
            f"--hostname-override={node}",
            f"--feature-gates={gates}",
            f"--proxy-mode={mode}",
            f"--nodeport-addresses={NODE_IPS['IPv4']}/32,{NODE_IPS['IPv6']}/128",
            f"--healthz-bind-address=127.0.0.1:{free_port()}",
            f"--metrics-bind-address=127.0.0.1:{free_port()}",
            # These would reach beyond the namespace, or need more than it allows.
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ],
    )
    process.wait_until(lambda: all(reader.ENDPOINT in text for text in reader.saved().values()))
    before = None
    while (rules := reader.saved()) != before:
        before = rules
        time.sleep(QUIET_SECONDS)
    process.check()
    process.stop()
    return {family: reader(text) for family, text in rules.items()}


def verdicts(service, node, rules):
    spec, metadata = service["spec"], service["metadata"]
    ingress = service["status"]["loadBalancer"].get("ingress", [])
    external = spec.get("externalIPs", []) + [each["ip"] for each in ingress]
    for family, cluster_ip in zip(spec["ipFamilies"], spec["clusterIPs"], strict=True):
        for port in spec["ports"]:
            protocol = port["protocol"]
            doors = [(ip, port["port"]) for ip in external]
            doors += [(None, port["nodePort"])] if "nodePort" in port else []
            row = {
                "namespace": metadata["namespace"],
                "service": metadata["name"],
                "port": port.get("name", ""),
                "family": family,
                "node": node,
                "internal": rules[family].fate(cluster_ip, protocol, port["port"]),
            }
            assert row["internal"], f"no rule for {join_address(cluster_ip, port['port'])}"
            for kind, from_node in (("external", False), ("external_from_node", True)):
                fates = [
                    rules[family].fate(ip, protocol, n, from_node=from_node) for ip, n in doors
                ]
                row[kind] = next(filter(None, fates), None)
                assert all(fate in (None, row[kind]) for fate in fates), f"doors differ: {row}"
            yield row


def populate(kube, objects):
    kube.create(NAMESPACES, {"metadata": {"name": "shop"}})
    for obj in objects:
        if obj["kind"] == "Node":
            addresses = [{"type": "InternalIP", "address": ip} for ip in NODE_IPS.values()]
            obj["status"]["addresses"] = addresses
        created = kube.create(RESOURCES[obj["kind"]], obj)
        if obj["kind"] == "Service" and obj["status"]["loadBalancer"]["ingress"]:
            kube.patch(SERVICES, created, {"status": obj["status"]}, subresource="status")
    items = [obj for resource in RESOURCES.values() for obj in kube.list(resource)]
    for obj in items:
        obj["metadata"].pop("managedFields", None)
    return items


@click.command(help=__doc__)
@click.argument("proxy", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--services", type=click.IntRange(10, 250), default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--feature-gates", "gates", default="", help="Passed to kube-proxy.")
@click.option("--mode", type=click.Choice(list(MODES)), default="iptables", show_default=True)
def record(proxy, folder, services, seed, gates, mode):
    programs = binaries.install(binaries.CONTROL_PLANE, read_settings().sandbox)
    leave_the_host_network()
    version = re.search(r"v\d+\.\d+\.\d+", run(proxy, "--version"))[0]
    with ProcessGroup() as group:
        flags = [f"--service-cluster-ip-range={SERVICE_RANGES}"]
        api = ApiServer(group, programs, Etcd(group, programs), "recorder", flags)
        api.wait()
        items = populate(api.kube, generate(seed, services, version))
        rows = []
        for node in ZONES:
            rules = program(group, api, proxy, node, gates, mode)
            for service in (obj for obj in items if obj["kind"] == "Service"):
                rows += verdicts(service, node, rules)
        server = api.kube.read("read the version", "/version")["gitVersion"]
    folder.mkdir(parents=True, exist_ok=True)
    cluster = {"apiVersion": "v1", "kind": "List", "items": items}
    for name, content in (("cluster", cluster), ("verdicts", rows)):
        (folder / f"{name}.json.gz").write_bytes(
            gzip.compress(json.dumps(content).encode(), mtime=0)
        )
    meta = {"kube_proxy": version, "feature_gates": gates, "mode": mode, "api_server": server}
    (folder / "meta.json").write_text(json.dumps({**meta, "seed": seed}, indent=1) + "\n")
    click.echo(f"Recorded {len(rows):,} rows of kube-proxy {version} in {folder}.")


if __name__ == "__main__":
    record()
