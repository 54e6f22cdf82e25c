"""Findings about the pods that a selector takes, or why it takes none."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tasks.routing import codes
from tasks.routing.checks import target_ports
from tasks.routing.checks.near_misses import NearMisses
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.pods import Pod, Workload
from tasks.routing.model.services import Service
from tasks.routing.model.wording import listed
from tasks.runtime.findings.finding import Finding, Severity
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.values.text import plural, shorten

_MOST_REASONS = 3
_LONGEST_REASON = 600


def without_pods(
    inventory: Inventory, near: NearMisses, service: Service
) -> Sequence[Finding | NotChecked]:
    """Why a Service's selector matches no pod."""
    wanted = ",".join(map("=".join, service.selector))
    if workloads := inventory.workloads_of(service):
        return [_of_workloads(inventory, service, workloads)]
    unseen = inventory.why_pods_unseen(service) if service.unapplied else None
    if service.unapplied and (pod := near.labelled_later(service)):
        unseen = f"It wants a label that {pod.name} lacks, and may get while it runs."
    if miss := near.meant(service, surely=bool(unseen)):
        pod, how = miss
        # A second mistake would otherwise show only once the first is corrected.
        ports = () if service.headless else target_ports.problems(service, [pod])
        return [
            codes.SELECTOR_MISMATCH.about(service.ref, f"The selector matches no pod. {how}"),
            *(f for f in ports if service.unapplied and f.code == codes.SLICES_UNUSABLE.name),
        ]
    if unseen:
        return [NotChecked("routing", service.key, unseen)]
    nearest = near.nearest(service) or "None looks meant."
    if inventory.knows("Deployment", service.namespace):
        message = f"No pod or workload has the labels {wanted}. {nearest}"
    else:
        message = f"No pod has the labels {wanted}, and no workload was read. {nearest}"
    # Whoever renders a Service beside its workloads means it to select one.
    severity: Severity = "warning" if service.unapplied else "info"
    return [codes.NO_ENDPOINTS.about(service.ref, message, severity=severity)]


def _of_workloads(inventory: Inventory, service: Service, workloads: list[Workload]) -> Finding:
    if not (wanting := [each for each in workloads if each.wanted]):
        state = "fits no node" if workloads[0].kind == "DaemonSet" else "is scaled to zero"
        return codes.NO_ENDPOINTS.about(service.ref, f"{workloads[0]} {state}.")
    for each in wanting:
        if why := each.failure or inventory.failures.get((service.namespace, each.template.name)):
            cause = shorten(why, _LONGEST_REASON).rstrip(".")
            message = f"{each} wants {plural(each.wanted, 'pod')}, and cannot create any: {cause}."
            return codes.PODS_NOT_CREATED.about(service.ref, message)
    message = (
        f"{wanting[0]} wants {plural(wanting[0].wanted, 'pod')}, has none, and gives no reason."
    )
    action = "If this lasts, see its Events, and check kube-controller-manager."
    return codes.PODS_NOT_CREATED.about(service.ref, message, action, severity="warning")


def unready(inventory: Inventory, service: Service, pods: Sequence[Pod]) -> Iterator[Finding]:
    if not (waiting := [pod for pod in pods if not pod.ready]):
        return
    endpoints = [e for each in inventory.slices_of(service) for e in each.endpoints]
    see = f"See `kubectl describe pod -n {service.namespace} {waiting[0].name}`."
    if len(waiting) == len(pods) and not any(e.ready or e.draining for e in endpoints):
        if service.headless:
            yield codes.HEADLESS_NO_READY_POD.about(service.ref, _reasons(waiting), see)
        elif endpoints:
            yield codes.NO_READY_ENDPOINTS.about(service.ref, _reasons(waiting), see)
        else:
            yield codes.NO_READY_PODS.about(
                service.ref, f"No selected pod is ready. {_reasons(waiting)}", see
            )
    elif stuck := [pod for pod in waiting if pod.why_unready and not pod.of_job]:
        count = f"{len(pods) - len(waiting):,} of {plural(len(pods), 'selected pod')}"
        yield codes.PODS_UNREADY.about(service.ref, f"Ready: {count}. {_reasons(stuck)}")


def _reasons(pods: Sequence[Pod]) -> str:
    by_reason = defaultdict(list)
    for pod in pods:
        by_reason[pod.why_unready or "it is still starting"].append(pod.name)
    shown = list(by_reason.items())[:_MOST_REASONS]
    return " ".join(f"Pod {listed(names)} is not ready: {why}." for why, names in shown)
