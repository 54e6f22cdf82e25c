"""Runs several systems' read-only checks on one reading."""

from collections.abc import Sequence

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.findings.report import NotChecked, Report, combined, of_variants
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.reading.collector import collector_paused
from tasks.runtime.reading.reader import Reader
from tasks.runtime.system import System


def check_systems(runtime: Runtime, systems: Sequence[System], reader: Reader) -> Operation[Report]:
    reports = []
    for variant in reader.variants():
        reports.append((yield from _check(runtime, systems, variant)))
    return of_variants(reports)


def _check(runtime: Runtime, systems: Sequence[System], reader: Reader) -> Operation[Report]:
    judges = {system.name: system.check(runtime, reader) for system in systems if system.check}
    reports = []
    with collector_paused():
        yield from reader.read()
        while judges:
            name = next(iter(judges))
            yield Progress(f"Checking {name}", "count")
            try:
                reports.append(judges.pop(name)())  # popped, so that its objects can be freed
            except KubetendError as error:  # one system's trouble hides no other's findings
                reports.append(Report(not_checked=[NotChecked(name, "Everything", str(error))]))
    if reader.namespace and not reader.files:
        why = f"Only {reader.namespace} was asked for."
        reports.append(Report(not_checked=[NotChecked("all", "Other namespaces", why, "Pass -A.")]))
    return combined(reports).within(reader.namespace)
