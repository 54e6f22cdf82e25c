"""Reduces Pods and workloads to the model."""

from ipaddress import IPv6Address

from tasks.routing.model.pods import ContainerPort, Listening, Pod, Workload
from tasks.runtime.values.objects import Object, dig, name_of
from tasks.runtime.values.text import shorten

_MESH_PROXIES = ("istio-proxy", "linkerd-proxy")
_PROBES = ("readinessProbe", "livenessProbe", "startupProbe")
_STARTING = ("ContainerCreating", "PodInitializing")


def canonical(ip: str) -> str:
    """One IPv6 address has many spellings."""
    return str(IPv6Address(ip)) if ":" in ip else ip


def read_pod(obj: Object, namespace: str) -> Pod:
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    ready = _holds(conditions.get("Ready"))
    ips = [each.get("ip") for each in status.get("podIPs") or ()] or [status.get("podIP")]
    return Pod(
        namespace=namespace,
        name=metadata["name"],
        labels={key: value or "" for key, value in (metadata.get("labels") or {}).items()},
        ips=tuple([canonical(ip) for ip in ips if ip]),
        ports=_listening(spec),
        node=spec.get("nodeName") or "",
        phase=status.get("phase") or "",
        ready=ready,
        why_unready="" if ready else _why_unready(spec, status, conditions),
        terminating=bool(metadata.get("deletionTimestamp")),
        host_network=bool(spec.get("hostNetwork")),
        cluster_dns=spec.get("dnsPolicy") not in ("Default", "None"),
        of_job=any(each.get("kind") == "Job" for each in metadata.get("ownerReferences") or ()),
    )


def read_workload(obj: Object, namespace: str) -> Workload:
    kind, name, status = obj["kind"], name_of(obj), obj.get("status") or {}
    spec = dig(obj, "spec", "jobTemplate", "spec") or obj.get("spec") or {}
    template = spec.get("template") or {}
    metadata = {"name": f"{kind.lower()}/{name}", "labels": dig(template, "metadata", "labels")}
    pod = read_pod({"metadata": metadata, "spec": template.get("spec")}, namespace)
    wanted = status.get("desiredNumberScheduled", spec.get("replicas"))
    failures = [
        each.get("message") or each.get("reason") or ""
        for each in status.get("conditions") or ()
        if each.get("type") == "ReplicaFailure" and _holds(each)
    ]
    pod = as_running(pod)._replace(template=True, of_job=kind.endswith("Job"))
    return Workload(kind, name, pod, 1 if wanted is None else wanted, "".join(failures))


def as_running(pod: Pod) -> Pod:
    """What a manifest's pod is meant to become."""
    return pod._replace(phase="Running", ready=True, why_unready="")


def _holds(condition: Object | None) -> bool:
    return condition is not None and condition.get("status") in ("True", True)


def _listening(spec: Object) -> Listening:
    main = spec.get("containers") or []
    sidecars = [c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always"]
    declared, probed = [], []
    for container in main + sidecars:
        for port in container.get("ports") or ():
            name, protocol = port.get("name") or "", port.get("protocol") or "TCP"
            if number := port.get("containerPort"):
                declared.append(ContainerPort(name, protocol, number))
        for probe in _PROBES:
            for action in (container.get(probe) or {}).values():
                if isinstance(action, dict) and isinstance(action.get("port"), int):
                    probed.append(action["port"])
    first: Object = next((c for c in main if c.get("name") not in _MESH_PROXIES), {})
    return Listening(tuple(declared), tuple(probed), bool(first.get("ports")))


def _why_unready(spec: Object, status: Object, conditions: dict[str, Object]) -> str:
    """Of containers only reasons are quoted: their messages may hold what they printed."""
    if (scheduled := conditions.get("PodScheduled")) and not _holds(scheduled):
        cause = scheduled.get("message") or scheduled.get("reason") or "no node fits"
        return f"it is not scheduled ({shorten(cause, 200).rstrip('.')})"
    containers = status.get("containerStatuses") or []
    for each in (status.get("initContainerStatuses") or []) + containers:
        waiting, ended = dig(each, "state", "waiting", "reason"), dig(each, "state", "terminated")
        if waiting and waiting not in _STARTING:
            last = dig(each, "lastState", "terminated")
            after = f" after {_ending(last)}" if last else ""
            return f"container {each.get('name')} is in {waiting}{after}"
        if ended and ended.get("exitCode"):
            return f"container {each.get('name')} ended with {_ending(ended)}"
    if status.get("phase") != "Running":
        return ""
    for each in containers:
        if not each.get("ready"):
            probe = "startup" if each.get("started") is False else "readiness"
            return f"container {each.get('name')} does not pass its {probe} probe"
    for gate in spec.get("readinessGates") or ():
        if not _holds(conditions.get(gate["conditionType"])):
            return f"its readiness gate {gate['conditionType']} is not met"
    reason = dig(conditions, "Ready", "reason")
    return f"its Ready condition is not True{f' ({reason})' if reason else ''}"


def _ending(state: Object) -> str:
    return f"{state.get('reason') or 'Error'} (exit code {state.get('exitCode')})"
