"""Findings about targetPorts that pods lack. A number need not be declared; a name must be."""

from collections.abc import Iterator, Sequence

from tasks.routing import codes
from tasks.routing.model.pods import Listening, Pod
from tasks.routing.model.services import Service, ServicePort
from tasks.routing.model.wording import listed
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.text import plural


def problems(service: Service, pods: Sequence[Pod]) -> Iterator[Finding]:
    if strays := _strays(service, pods):
        yield codes.SELECTOR_TOO_WIDE.about(
            service.ref,
            f"The selector also takes {listed(pod.name for pod in strays)}, which nothing shows "
            "to serve any of its ports, so a share of the connections is refused.",
        )
        names = {pod.name for pod in strays}
        pods = [pod for pod in pods if pod.name not in names]
    specs = dict.fromkeys(pod.ports for pod in pods)
    for port in service.declared:
        if lacking := {each for each in specs if not each.offers(port)}:
            without = [pod for pod in pods if pod.ports in lacking]
            if len(lacking) == len(specs):
                yield from _lacked_by_all(service, port, without)
            else:
                yield from _lacked_by_some(service, port, without, pods)


def _strays(service: Service, pods: Sequence[Pod]) -> list[Pod]:
    """Pods of another workload that get connections. A named port would pass them over."""
    if all(isinstance(port.target, str) for port in service.declared):
        return []
    serving = {s for s in {pod.ports for pod in pods} if any(map(s.offers, service.declared))}
    servers = [pod for pod in pods if (pod.ports in serving if serving else not pod.of_job)]
    if len(servers) in (0, len(pods)):
        return []
    workloads = {pod.workload for pod in servers}
    return [
        pod
        for pod in pods
        if pod.ready and pod.ports not in serving and not pod.ports.telling
        if pod.of_job or (serving and (not pod.ports.declared or pod.workload not in workloads))
    ]


def _lacked_by_all(service: Service, port: ServicePort, pods: list[Pod]) -> Iterator[Finding]:
    if isinstance(port.target, str):
        yield codes.SLICES_UNUSABLE.about(
            service.ref,
            f"targetPort {port.target!r} names no {port.protocol} container port of "
            f"{listed(pod.name for pod in pods)}. The pods offer {_offered(pods)}.",
            "Correct the targetPort or its protocol, or give the container's port that name.",
        )
    elif all(pod.ports.telling for pod in pods):
        likely = _looks_mistaken(service, port, pods[0].ports)
        code = codes.TARGET_PORT_UNDECLARED if likely else codes.TARGET_PORT_UNCONFIRMED
        yield code.about(
            service.ref,
            f"targetPort {port.target}/{port.protocol} is declared by no selected pod "
            f"({listed(pod.name for pod in pods)}). They declare {_offered(pods)}.",
        )


def _looks_mistaken(service: Service, port: ServicePort, spec: Listening) -> bool:
    """Charts often declare only some ports, but then none is left over that was meant instead."""
    missed = [each for each in service.declared if not spec.offers(each)]
    used = {(each.protocol, spec.number(each.protocol, each.target)) for each in service.declared}
    spare = [each for each in spec.declared if each[1:] not in used]
    return (
        len(missed) == len(service.declared)
        or any(port.name and each.name == port.name for each in spare)
        or len([each for each in spare if each.number not in spec.probed]) >= len(missed)
    )


def _lacked_by_some(
    service: Service, port: ServicePort, without: list[Pod], pods: Sequence[Pod]
) -> Iterator[Finding]:
    if isinstance(port.target, str):
        # With names, one Service may send each port to a different workload on purpose.
        workloads = {pod.workload for pod in pods if pod.ports.offers(port)}
        effect = "they get none of its traffic"
        without = [
            pod
            for pod in without
            if not pod.of_job
            and (pod.workload in workloads or not any(map(pod.ports.offers, service.declared)))
        ]
    else:
        effect = "their share of the connections may be refused"
        without = [pod for pod in without if pod.ports.telling]
    if without:
        yield codes.TARGET_PORT_PARTIAL.about(
            service.ref,
            f"targetPort {port.target!r} ({port.protocol}) is missing on {len(without):,} of "
            f"{plural(len(pods), 'pod')} ({listed(pod.name for pod in without)}), so {effect}. "
            f"They offer {_offered(without)}.",
        )


def _offered(pods: Sequence[Pod]) -> str:
    return listed((str(port) for pod in pods for port in pod.ports.declared), 6) or "no port"
