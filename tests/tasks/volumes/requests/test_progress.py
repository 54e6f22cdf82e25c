"""What `modify` prints while it follows a job."""

from contextlib import suppress

from tasks.runtime.errors import KubetendError
from tasks.volumes.requests.progress import Follower
from tasks.volumes.requests.target import Target
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tasks import RECONCILE
from tests.tasks.volumes.database import GROW
from workers.cli.printing import follow


def test_claims_are_shown_done_before_the_recreation_even_if_no_poll_saw_it(database, capsys):
    db = database().create(replicas=1).annotate(GROW)
    target = Target(db.kube, VolumesSettings(), db.key)
    follower = Follower(RECONCILE, timeout=0)

    def poll():
        with suppress(KubetendError):  # not finished in time
            follow(follower.follow({target: {}}))

    poll()
    db.leave_absent()
    poll()
    db.run()
    poll()
    shown = [line.split("s  ", 1)[1] for line in capsys.readouterr().err.splitlines()]
    assert shown == ["db-0  data-db-0  done, 2Gi", "db  recreating the StatefulSet under its pods"]
