"""The verdicts on BackendTLSPolicies, for each Gateway that reaches their Services."""

from collections import defaultdict
from collections.abc import Sequence

from tasks.gateway import codes
from tasks.gateway.check import specs
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.inventory import Key, key_of
from tasks.gateway.check.model import Parent, Policy, Route
from tasks.gateway.check.references import References
from tasks.gateway.check.statuses.listeners import certificate_at
from tasks.runtime.values.text import did_you_mean

Governing = dict[tuple[Key, str], Policy]


def judge_policies(
    routes: Sequence[Route], references: References
) -> tuple[list[Policy], Governing]:
    policies = [Policy(item) for item in references.inventory.oldest_first("BackendTLSPolicy")]
    users = _gateways_by_service(routes) if policies else {}
    governing: Governing = {}
    for policy in policies:
        item = policy.item
        _judge_validation(policy, references)
        refusals = []
        for target in item.spec.target_refs:
            key = key_of(target, item.key.namespace)
            first = governing.setdefault((key, target.section_name), policy)
            refusal = (
                _conflict(first, key) if first is not policy else policy.refusal
            ) or _bad_target(key, target, references)
            refusals.append(refusal)
            for gateway in users.get(key, ()):
                policy.ancestors[gateway] = policy.ancestors.get(gateway) or refusal
        for problem in dict.fromkeys(filter(None, refusals)):
            if problem.reason != "NoValidCACertificate":  # each of its CAs has a finding
                references.faults.add(codes.NOT_ACCEPTED, item, problem)
        for problem in policy.unresolved:
            references.faults.add(codes.UNRESOLVED, item, problem)
    return policies, governing


def _gateways_by_service(routes: Sequence[Route]) -> dict[Key, set[Parent]]:
    users: dict[Key, set[Parent]] = defaultdict(set)
    for route in routes:
        gateways = {each.parent.gateway for each in route.attachments if each.listeners}
        for backend in route.backends():
            if not (backend.problem and backend.problem.reason == "RefNotPermitted"):
                users[backend.key] |= gateways
    return users


def _judge_validation(policy: Policy, references: References) -> None:
    validation, reasons = policy.item.spec.validation, ("InvalidCACertificateRef", "InvalidKind")
    found = [
        certificate_at(reference, policy.item.key, references, "ConfigMap", *reasons)
        for reference in validation.ca_certificate_refs
    ]
    problems = [each for each in found if isinstance(each, Problem)]
    policy.unresolved = [each.at("caCertificateRefs") for each in problems]
    policy.unchecked = None in found
    if problems and len(problems) == len(found):
        policy.refusal = Problem(
            "NoValidCACertificate",
            "None of its CAs is usable, so requests to its Services fail.",
            "Correct caCertificateRefs.",
            any(each.choice for each in problems),
        )
    elif validation.well_known not in ("", "System"):
        message = f"wellKnownCACertificates is {validation.well_known!r}."
        policy.refusal = Problem("Invalid", message, "Use System.", "/" in validation.well_known)


def _conflict(first: Policy, target: Key) -> Problem:
    return Problem("Conflicted", f"The older {first.item.key} governs {target}.", "Keep one.")


def _bad_target(key: Key, target: specs.TargetRef, references: References) -> Problem | None:
    if key.kind != "Service":
        references.faults.skip(key, "Only Services are judged as a policy's target.")
        return None
    found = references.find(key, "TargetNotFound")
    if found is None or isinstance(found, Problem):
        return found and found.at("targetRefs")
    names = [port.name for port in found.spec.ports if port.name]
    if target.section_name and target.section_name not in names:
        message = f"{key} has no port named {target.section_name!r}."
        return Problem("TargetNotFound", message, did_you_mean(target.section_name, names), True)
    return None
