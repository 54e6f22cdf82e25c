"""The few fields of a Pod that routing needs. Its environment and arguments are never kept."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from tasks.routing.model import ServicePort

# Labels that differ between the pods or revisions of one workload.
PER_POD_LABELS = frozenset(
    {
        "pod-template-hash",
        "pod-template-generation",
        "controller-revision-hash",
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
    }
)


class ContainerPort(NamedTuple):
    name: str
    protocol: str
    number: int

    def __str__(self) -> str:
        number = f"{self.number}{'' if self.protocol == 'TCP' else f'/{self.protocol}'}"
        return f"{self.name!r} ({number})" if self.name else number


class Listening(NamedTuple):
    """What a pod's spec tells of its ports. It may listen on others."""

    declared: tuple[ContainerPort, ...] = ()
    probed: tuple[int, ...] = ()
    telling: bool = False  # its main container declares ports, so an omission means something

    def number(self, protocol: str, target: int | str) -> int | None:
        if isinstance(target, int):
            return target
        return next((p.number for p in self.declared if p[:2] == (target, protocol)), None)

    def offers(self, port: ServicePort) -> bool:
        number = self.number(port.protocol, port.target)
        probed = port.protocol == "TCP" and number in self.probed
        return probed or any(p[1:] == (port.protocol, number) for p in self.declared)


class Pod(NamedTuple):
    """With no namespace, it stands for an address outside the cluster."""

    namespace: str
    name: str
    labels: Mapping[str, str]
    ips: tuple[str, ...] = ()
    ports: Listening = Listening()
    node: str = ""
    phase: str = ""
    ready: bool = False
    why_unready: str = ""  # empty while it is merely starting
    terminating: bool = False
    host_network: bool = False
    cluster_dns: bool = True
    of_job: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        return not (self.terminating or self.finished)

    @property
    def workload(self) -> frozenset[tuple[str, str]]:
        return frozenset(pair for pair in self.labels.items() if pair[0] not in PER_POD_LABELS)


class PodIndex:
    """One namespace's pods, so that a selector costs no scan of them all."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self._pods = list(pods)
        self._by_label: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in self._pods:
            for pair in pod.labels.items():
                self._by_label[pair].append(pod)

    def matching(self, selector: Iterable[tuple[str, str]]) -> list[Pod]:
        if not (wanted := set(selector)):
            return []
        fewest = min((self._by_label.get(pair, []) for pair in wanted), key=len)
        return [pod for pod in fewest if wanted <= pod.labels.items()]

    @cached_property
    def running_workloads(self) -> list[Pod]:
        """One running pod of each."""
        running = (pod for pod in self._pods if pod.phase == "Running" and pod.live)
        return list({pod.workload: pod for pod in running if not pod.of_job}.values())
