"""Which of a tenant's paths must be withheld, because they would answer for a restricted one.

If `/admin` has a login and no copy, the controller hands its requests to `/`. No Ingress can say
"answer nothing here" to every controller, so `/` is left out of its copy until `/admin` has one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tasks.runtime.values.objects import Object, annotations_of
from tasks.tenants import names
from tasks.tenants.mirrors.contract import Site
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.paths import Path, PathIndex
from tasks.tenants.rules import PATH_WITHHELD, Refusal
from tasks.tenants.tenant import Tenant

_MOST_NAMED = 5

Rank = tuple[bool, int, int, Key]


@dataclass(frozen=True)
class Gap:
    """A restricted path that the host does not serve with its restrictions."""

    path: Path
    cause: Key  # the site that has to be copied for the gap to close
    covered_from: int = 0  # an older copy answers it, from a prefix of this length

    def is_filled_by(self, path: Path) -> bool:
        outranked = path.host == self.path.host and path.match != "pattern"
        return not (outranked and len(path.stem) < self.covered_from)


class Exposure:
    """All of one tenant's sites and their copies, as paths."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._restricted: PathIndex[Key] = PathIndex()
        self._untold: PathIndex[Key] = PathIndex()
        self._served: PathIndex[Key] = PathIndex()
        self._refused: list[Gap] = []
        self._pending: PathIndex[tuple[Gap, Rank]] = PathIndex()

    def add_copy(self, site: Site, key: Key, copy: Object) -> None:
        for path in site.served_paths(self._tenant, copy):
            self._served.add(path, key)

    def add_original(
        self, site: Site, key: Key, original: Object, copy: Object | None, *, in_scope: bool = True
    ) -> None:
        """The notice tells of the refusals that only a write can discover."""
        notice = annotations_of(original).get(names.REFUSED, "")
        paths = site.asked_paths(self._tenant, original)
        gaps = gaps_of(self._tenant, site, key, original, copy)
        was_refused = bool(notice) and not notice.startswith(PATH_WITHHELD)
        if gaps and (was_refused or not in_scope or site.refusal(self._tenant, original, copy)):
            self._refused += gaps
        else:
            for gap in gaps:
                self._pending.add(gap.path, (gap, _rank(key, paths)))
            for path in paths if in_scope and not notice else ():
                self._untold.add(path, key)
        for path in paths:
            if path.restrictions:
                self._restricted.add(path, key)

    def withheld(self, paths: Iterable[Path]) -> dict[Path, Gap]:
        """Those of a copy's paths that would answer for a refused site."""
        return {
            path: min(gaps, key=lambda gap: (gap.cause, str(gap.path)))
            for path in paths
            if (gaps := [gap for _, gap in self._gaps.answered_by(path) if gap.is_filled_by(path)])
        }

    def withheld_from(self, site: Site, original: Object, wanted: Object) -> dict[Path, Gap]:
        """Likewise for the copy that an accepted original is about to have."""
        restrictions = self._tenant.keys.restrictions(annotations_of(original))
        return self.withheld(site.paths(wanted, restrictions))

    def awaited(self, key: Key, paths: list[Path], new: Iterable[Path]) -> set[Key]:
        """The restricted sites that must be copied before this one gains those paths."""
        rank = _rank(key, paths)
        return {
            gap.cause
            for path in new
            for _, (gap, theirs) in self._pending.answered_by(path)
            if gap.cause != key and theirs > rank and gap.is_filled_by(path)
        }

    def spread(self, gaps: Iterable[Gap]) -> list[Gap]:
        """With the gaps that withholding a restricted path would open in turn."""
        found = list(gaps)
        seen = {(gap.path, gap.path.restrictions) for gap in found if not gap.covered_from}
        for gap in found:
            for path, _ in self._restricted.answering_for(gap.path):
                if gap.is_filled_by(path) and (path, path.restrictions) not in seen:
                    seen.add((path, path.restrictions))
                    found.append(Gap(path, gap.cause))
        return found

    def serving(self, gaps: Iterable[Gap]) -> dict[Key, set[Path]]:
        """The copies that answer for those gaps. Each comes before those that it would answer
        for in turn, so that no step of withholding them in order opens a path."""
        found: dict[Key, set[Path]] = {}
        for path, key in _filling(self._served, gaps):
            found.setdefault(key, set()).add(path)
        return dict(sorted(found.items(), key=lambda each: _rank(each[0], list(each[1]))))

    def untold(self, gaps: Iterable[Gap]) -> set[Key]:
        """The sites that would answer for those gaps, and show no refusal yet."""
        return {key for _, key in _filling(self._untold, gaps)}

    @cached_property
    def _gaps(self) -> PathIndex[Gap]:
        index: PathIndex[Gap] = PathIndex()
        for gap in self.spread(self._refused):
            index.add(gap.path, gap)
        return index


def gaps_of(
    tenant: Tenant, site: Site, key: Key, original: Object, copy: Object | None
) -> list[Gap]:
    asked = [path for path in site.asked_paths(tenant, original) if path.restrictions]
    if not (asked and copy) or site.is_more_open(tenant, original, copy):
        return [Gap(path, key) for path in asked]
    served = site.paths(copy)
    places = set(map(_place, served))
    return [Gap(p, key, _covered_from(p, served)) for p in asked if _place(p) not in places]


def refusal(withheld: dict[Path, Gap]) -> Refusal | None:
    """What the tenant is told of the paths that are left out."""
    if not withheld:
        return None
    first, *_ = paths = sorted(withheld, key=str)
    gap, more = withheld[first], ", and more" if paths[_MOST_NAMED:] else ""
    cause = f"{MIRRORS[gap.cause.kind].resource.kind} {gap.cause.namespace}/{gap.cause.name}"
    return Refusal(
        PATH_WITHHELD,
        f"These paths are not served: {', '.join(map(str, paths[:_MOST_NAMED]))}{more}. The host "
        f"does not serve {cause}, so they would answer {gap.path} without its restrictions. "
        f"Correct or delete {cause}.",
    )


def _place(path: Path) -> tuple[str, str, bool]:
    return path.host, path.path, path.match == "exact"


def _covered_from(path: Path, served: Iterable[Path]) -> int:
    prefixes = (each for each in served if (each.host, each.match) == (path.host, "prefix"))
    return max((len(p.stem) for p in prefixes if path.stem.startswith(p.stem)), default=0)


def _filling(index: PathIndex[Key], gaps: Iterable[Gap]) -> Iterator[tuple[Path, Key]]:
    for gap in gaps:
        yield from (each for each in index.answering_for(gap.path) if gap.is_filled_by(each[0]))


def _rank(key: Key, paths: list[Path]) -> Rank:
    """Open and short paths come first. The order is total, so no two sites wait for each other."""
    most = max((len(path.restrictions) for path in paths), default=0)
    return bool(most), min((len(path.stem) for path in paths), default=0), most, key
