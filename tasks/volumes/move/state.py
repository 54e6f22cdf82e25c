"""What is recorded of a move. Give each new field a default. No I/O."""

from dataclasses import dataclass, field
from typing import Literal

from tasks.runtime.values.objects import Object
from tasks.volumes.annotations import Phase, Want

# copying    the replica serves; its disks are copied beside it
# holding    it is being stopped, or is down for the final copy
# switching  the copy is verified, and the claims are being replaced
# undoing    the claims are put back on their old disks
# starting   the claims are settled, and the replica comes back
Stage = Literal["copying", "holding", "switching", "undoing", "starting"]


@dataclass(frozen=True)
class Volume:
    """A PersistentVolume, as it was before we changed it."""

    name: str
    reclaim_policy: str
    capacity: str


@dataclass(frozen=True)
class Disk:
    """One claim of the replica whose turn it is."""

    claim: Object  # what is needed to create it again
    uid: str
    template: str
    size: str
    storage_class: str | None
    most_bytes: int  # of data; 0 for as much as fits
    old: Volume
    new: Volume | None = None

    @property
    def name(self) -> str:
        return str(self.claim["metadata"]["name"])


@dataclass(frozen=True)
class Turn:
    """One try at one replica. All of its claims share one hold."""

    replica: str  # a set's pod, or a lone claim
    token: str  # in the names of what this try creates
    disks: list[Disk]
    stage: Stage = "copying"
    is_warm: bool = False
    pod: Object | None = None  # what a mover takes from the workload's pod
    held: list[str] | None = None  # the UIDs of the pods that must have stopped
    replaces: bool = False  # a verified copy was recorded, so we may have deleted a claim

    @property
    def is_down(self) -> bool:
        return self.stage in ("holding", "switching", "undoing")


@dataclass(frozen=True)
class Kept:
    """An old disk, which stays until the user lets it go."""

    claim: str
    volume: Volume


@dataclass(frozen=True)
class Move:
    phase: Phase
    wants: dict[str, Want] = field(default_factory=dict)
    evicts: bool = False
    allow_owned: bool = False
    urgent: bool = False
    started: float = 0.0
    since: float = 0.0  # the last progress
    stalled: bool = False  # it has given up its slot
    ending: Literal["", "stopped", "cancelled"] = ""  # once the turn is finished or undone
    message: str = ""
    setbacks: int = 0  # since a replica was last moved
    used: dict[str, int] = field(default_factory=dict)  # bytes, by claim
    unfinished: list[str] = field(default_factory=list)  # claims whose spec may only look moved
    turn: Turn | None = None
    kept: list[Kept] = field(default_factory=list)  # this passes from move to move

    @property
    def is_open(self) -> bool:
        return self.phase in ("pending", "running")
