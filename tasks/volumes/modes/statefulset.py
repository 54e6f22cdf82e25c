"""How a plain StatefulSet asks for a change and evicts leaders. TidbCluster varies this."""

from tasks.runtime.clock import format_duration, format_time, parse_time
from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import PODS, Object, annotations_of, condition_of, name_of
from tasks.volumes import annotations
from tasks.volumes.annotations import Wants
from tasks.volumes.claims import ClaimChange
from tasks.volumes.rules import Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import controller_of, manifest_of

# The handshake on a pod: we ask with the time, and whoever moves its leaders echoes that value.
EVICT_LEADER = "kubetend.io/evict-leader"
LEADER_EVICTED = "kubetend.io/leader-evicted"


class StatefulSetMode:
    asking = EVICT_LEADER
    skips_obstacles = False  # whether other claims go on when one cannot change

    def __init__(self, kube: Kube, settings: VolumesSettings, stateful_set: Object) -> None:
        self.kube = kube
        self.settings = settings
        self.stateful_set = stateful_set

    # The request

    @property
    def wants(self) -> Wants:
        return annotations.wants_in(annotations_of(self.stateful_set))

    @property
    def cooldown(self) -> float:
        return self.settings.cooldown

    @property
    def may_restart(self) -> bool:
        return annotations.opted_in(self.stateful_set, annotations.ALLOW_RESTART)

    def check(self, survey: Survey) -> None:
        """Raise if this set is not ours to change."""
        owner = controller_of(self.stateful_set)
        if owner and not annotations.opted_in(self.stateful_set, annotations.ALLOW_OWNED):
            raise Refused(
                f"It is controlled by {owner['kind']} {owner['name']}, whose operator may undo "
                "the change or delete the set. Change it there, or pass --allow-owned."
            )

    def hold(self, survey: Survey, *, recreates: bool) -> str:
        """A passing state in which no job starts and a running one waits."""
        return ""

    def advice(self, edits: list[str]) -> str:
        return f"In {manifest_of(self.stateful_set)}, set {' and '.join(edits)}." if edits else ""

    # Marks on claims

    def changed_at(self, claim: Object) -> float | None:
        return parse_time(annotations_of(claim).get(annotations.MODIFIED_AT))

    def marks_at_start(self, change: ClaimChange, now: float) -> dict[str, str]:
        return {annotations.MODIFIED_AT: format_time(now)}

    def marks_at_end(self, change: ClaimChange) -> dict[str, str]:
        return {}

    # Leader eviction

    @property
    def evicts(self) -> bool:
        return annotations.opted_in(self.stateful_set, annotations.EVICT_LEADERS)

    def gates_on_recovery(self, *, will_evict: bool) -> bool:
        return will_evict

    def is_asked(self, pod: Object | None) -> bool:
        return pod is not None and self.asking in annotations_of(pod)

    def ask(self, pod: Object, now: float) -> None:
        self._annotate(pod, {EVICT_LEADER: format_time(now), LEADER_EVICTED: None})

    def has_answered(self, pod: Object, now: float) -> bool:
        asked = annotations_of(pod)[EVICT_LEADER]
        if annotations_of(pod).get(LEADER_EVICTED) == asked:
            return True
        if now - (parse_time(asked) or 0) > self.settings.eviction_timeout:
            raise Refused(
                f"Pod {name_of(pod)} did not answer {EVICT_LEADER} within "
                f"{format_duration(self.settings.eviction_timeout)}. Check whatever moves its "
                "leaders, then run `kubetend volumes modify` again."
            )
        return False

    def release(self, pod: Object) -> None:
        self._annotate(pod, {self.asking: None, LEADER_EVICTED: None})

    def recovery_pending(self, name: str, pod: Object | None) -> str:
        return "" if pod and condition_of(pod, "Ready") else f"pod {name} to be ready"

    def end_evictions(self) -> None:
        """Called once no pod is asked any more."""

    def _annotate(self, pod: Object, changes: dict[str, str | None]) -> None:
        self.kube.patch(PODS, pod, {"metadata": {"annotations": changes}})
