"""Ends git first with the live template equal to the manifest's."""

import copy

from tasks.runtime.errors import Denied, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.values.objects import Object
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes import codes, findings
from tasks.volumes.deploys.manifest_sizes import differing_sizes, why_template_stays
from tasks.volumes.reasons import BLOCKED
from tasks.volumes.recreation import backups, reconciler
from tasks.volumes.recreation.preflight import check_writes
from tasks.volumes.rules import Survey
from tasks.volumes.statefulsets import templates_of

_ROLLOUT_POLL = 15.0  # the watch reports the end of a rollout sooner


def align_templates(kube: Kube, survey: Survey, rested: Outcome) -> Outcome:
    """For a set with no job under way. `rested` stands if there is nothing to recreate."""
    subject = survey.subject
    if not (sizes := differing_sizes(subject)) or why_template_stays(survey):
        return rested
    templates: dict[str, Object] = copy.deepcopy(templates_of(subject))
    for name, size in sizes.items():
        templates[name]["spec"]["resources"]["requests"]["storage"] = format_bytes(size)
    others = [f for f in rested.findings or () if f.code != codes.DEPENDS_ON_POLICY.name]
    try:
        check_writes(kube, backups.new_backup(subject, list(templates.values()), []))
        outcome = reconciler.begin(kube, survey, list(templates.values()))
    except (Refused, Denied) as refusal:
        return rested.with_findings([*others, findings.depends_on_policy(subject, str(refusal))])
    if outcome.reason != BLOCKED:
        return outcome.with_findings(others)
    finding = findings.depends_on_policy(subject, f"For now, {outcome.message}.", severity="info")
    return wait(_ROLLOUT_POLL, outcome.message, reason=BLOCKED).with_findings([*others, finding])
