"""The few fields of a Pod that routing needs. Its environment and arguments are never kept."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from tasks.routing.model.services import Selector, ServicePort

_FEW = 16  # pods that are quicker to compare than to index

# Labels that differ between the pods or revisions of one workload.
PER_POD_LABELS = frozenset(
    {
        "pod-template-hash",
        "pod-template-generation",
        "controller-revision-hash",
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "rollouts-pod-template-hash",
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
    template: bool = False  # it stands for a workload's pods, and is named like `deployment/web`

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


class Workload(NamedTuple):
    kind: str
    name: str
    template: Pod
    wanted: int  # how many pods it should have
    failure: str = ""  # why its controller cannot create them

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class PodIndex:
    """So that a selector costs no scan of all the pods."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.all = list(pods)
        self.by_label: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        self._by_key: dict[str, list[Pod]] = defaultdict(list)
        self._by_values: dict[tuple[str, ...], dict[tuple[str | None, ...], list[Pod]]] = {}
        for pod in self.all:
            for pair in pod.labels.items():
                self.by_label[pair].append(pod)
                self._by_key[pair[0]].append(pod)

    def matching(self, selector: Iterable[tuple[str, str]]) -> Sequence[Pod]:
        if not (wanted := set(selector)):
            return []
        fewest = min((self.by_label.get(pair, []) for pair in wanted), key=len)
        if len(wanted) == 1:
            return fewest
        if len(fewest) <= _FEW:
            return [pod for pod in fewest if wanted <= pod.labels.items()]
        keys, values = zip(*sorted(wanted), strict=True)
        if keys not in self._by_values:  # every label is common, though together they may not be
            self._by_values[keys] = defaultdict(list)
            for pod in min((self._by_key[key] for key in keys), key=len):
                self._by_values[keys][tuple(map(pod.labels.get, keys))].append(pod)
        return self._by_values[keys].get(values, [])

    @cached_property
    def running_workloads(self) -> list[Pod]:
        """One running pod of each."""
        running = (pod for pod in self.all if pod.phase == "Running" and pod.live)
        return list({pod.workload: pod for pod in running if not pod.of_job}.values())


def for_templates(selector: Selector) -> Selector:
    """Less the labels that a controller adds to each pod."""
    return tuple(pair for pair in selector if pair[0] not in PER_POD_LABELS)
