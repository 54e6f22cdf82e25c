"""What 0.3.0 stored must open in every later release. Never edit the files in `1/0.3.0/`.

The move has finished one replica, and has just verified the copy of the other.
"""

import json
from pathlib import Path

from tasks.volumes.move.records import opened

STORED = Path(__file__).parent / "1" / "0.3.0"


def test_the_record_of_a_move_is_whole():
    record = opened(json.loads((STORED / "move.json").read_text()))
    move, turn = record.move, record.move.turn
    (disk,) = turn.disks

    assert (record.key.name, move.is_open, move.wants["data"].size) == ("db", True, "512Mi")
    assert (turn.replica, turn.stage, turn.replaces) == ("db-0", "switching", True)
    assert turn.held == ["178d5516-478c-4437-bd42-f80639e84716"]
    assert (disk.name, disk.old.capacity, disk.new.capacity) == ("data-db-0", "1Gi", "512Mi")
    assert [(k.claim, k.volume.reclaim_policy) for k in move.kept] == [("data-db-1", "Delete")]
