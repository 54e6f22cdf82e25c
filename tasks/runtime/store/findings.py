"""What each key's last pass found.

`<prefix>:findings:<task>` is a hash from a key to `{"v", "findings", "notChecked"}`. A key with
neither has no field. It never expires. Losing it resets the findings' ages, and until the periodic
jobs have run again their results are reported as missing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.store.connection import Store, decode, encode
from tasks.runtime.values import clock
from tasks.runtime.values.batches import REDIS_BATCH, batches

_FIELDS = ("system", "code", "severity", "subject", "message", "action", "since", "namespace")


class StoredFindings:
    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, task: str, found: Mapping[str, Report]) -> list[Finding]:
        """Replace these keys' findings. Returns those that are new, or have changed severity."""
        if not found:
            return []
        redis, name, now = self._store.redis, self._name(task), clock.now()
        news = []
        with redis.pipeline(transaction=False) as pipeline:
            for (key, report), text in zip(found.items(), redis.hmget(name, found), strict=True):
                before = _parse(text).findings if text else []
                since = {(f.code, f.subject): f.since for f in before}
                known = {(f.code, f.subject, f.severity) for f in before}
                dated = [
                    replace(f, since=since.get((f.code, f.subject)) or f.since or now)
                    for f in report.findings
                ]
                news += [f for f in dated if (f.code, f.subject, f.severity) not in known]
                if not (dated or report.not_checked):
                    if text:
                        pipeline.hdel(name, key)
                elif (now_stored := _encode(dated, report.not_checked)) != text:
                    pipeline.hset(name, key, now_stored)
            pipeline.execute()
        return news

    def of(self, task: str) -> Iterator[tuple[str, Sequence[Finding]]]:
        return ((key, report.findings) for key, report in self.reports(task) if report.findings)

    def reports(self, task: str) -> Iterator[tuple[str, Report]]:
        for key, text in self._store.redis.hscan_iter(self._name(task), count=REDIS_BATCH):
            yield key, _parse(text)

    def keys(self, task: str) -> list[str]:
        """A resync gives these a pass too, so that a deleted object's findings go."""
        return list(self._store.redis.hkeys(self._name(task)))

    def drop(self, task: str, keys: Iterable[str]) -> None:
        for batch in batches(keys):
            self._store.redis.hdel(self._name(task), *batch)

    def _name(self, task: str) -> str:
        return self._store.key("findings", task)


def _encode(findings: Sequence[Finding], not_checked: Sequence[NotChecked]) -> str:
    stored = [
        {name: getattr(each, name) for name in _FIELDS} | {"affects": each.affects}
        for each in findings
    ]
    return encode({"findings": stored, "notChecked": not_checked})


def _parse(text: str) -> Report:
    stored, findings = decode(text), []
    for each in stored["findings"]:
        if "namespace" not in each:  # 0.2.0 had it only in the subject
            parts = each["subject"].split("/")
            each["namespace"] = parts[1] if len(parts) > 2 else None
        known = {name: each[name] for name in _FIELDS}
        findings.append(Finding(**known, affects=tuple(each.get("affects", ()))))
    not_checked = [NotChecked(**each) for each in stored.get("notChecked", ())]
    return Report(findings=findings, not_checked=not_checked)
