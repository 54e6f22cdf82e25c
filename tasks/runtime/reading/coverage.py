"""Which objects a system has been given, and why not the others. No I/O."""

from dataclasses import dataclass, field

from tasks.runtime.findings.report import NotChecked
from tasks.runtime.values.objects import Resource


@dataclass
class Coverage:
    """A namespace of None stands for all of them."""

    system: str
    _whole: set[tuple[str, str | None]] = field(default_factory=set)
    _gaps: dict[tuple[str, str | None], NotChecked] = field(default_factory=dict)

    def cover(self, kind: str, namespace: str | None = None) -> None:
        """Every object of that kind has been given, even if there is none."""
        self._whole.add((kind, namespace))

    def knows(self, kind: str, namespace: str | None = None) -> bool:
        return (kind, None) in self._whole or (kind, namespace) in self._whole

    def miss(self, resource: Resource, namespace: str | None, why: str, action: str) -> None:
        """Only the first cause counts."""
        what = plural_of(resource) + (f" in {namespace}" if namespace else "")
        gap = NotChecked(self.system, what, why, action, namespace)
        self._gaps.setdefault((resource.kind, namespace), gap)

    def gap(self, kind: str, namespace: str | None = None) -> NotChecked | None:
        """Why objects of that kind may exist there unseen, if reading them was tried."""
        found = self._gaps.get((kind, namespace)) or self._gaps.get((kind, None))
        return None if self.knows(kind, namespace) else found

    def not_checked(self, *kinds: str) -> list[NotChecked]:
        """For those kinds, or for all."""
        return [
            gap
            for (kind, namespace), gap in self._gaps.items()
            if (kind in kinds or not kinds) and not self.knows(kind, namespace)
        ]


def plural_of(resource: Resource) -> str:
    """As Kubernetes' manual writes it: NetworkPolicies."""
    stem = len(resource.kind) - 1
    return resource.kind[:stem] + resource.plural[stem:]
