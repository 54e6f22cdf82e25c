import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.runtime.errors import BadInput
from tasks.volumes.settings import Budget
from tasks.volumes.usage.budgets import budget_for
from tasks.volumes.usage.forecast import Figures, rates_of, remember
from tasks.volumes.usage.options import policy_of
from tasks.volumes.usage.rules import Disk, Grown, Policy, Timing, after_growth, decide, doubt_about
from tasks.volumes.usage.sources import figures_in
from tests.support.data import recorded
from tests.tasks.volumes.objects import claim

GIB, HOUR, NOW = 2**30, 3600, 1_000_000
POLICY, TIMING = Policy(limit=1000 * GIB), Timing(NOW, horizon=900, stale_after=300)
FOUR_A_DAY = replace(TIMING, changes=4, period=24 * HOUR)


def disk(used, size=100, name="a", an_hour=None, file_system=None, **figures):
    """Sizes are in GiB."""
    capacity, used = int((file_system or size) * GIB), int(used * GIB)
    seen = Figures(
        **{"at": NOW, "capacity": capacity, "used": used, "available": capacity - used, **figures}
    )
    ages = () if an_hour is None else (240, 120, 0)
    history = [(NOW - age, used - int(an_hour * GIB * age / HOUR)) for age in ages]
    return Disk(name, size * GIB, size * GIB, figures=seen, history=history)


def decided(one, policy=POLICY, grown=None, timing=TIMING):
    decision = decide(one, policy, grown or Grown(), timing)
    return decision.action, decision.size / GIB, decision.urgent


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (disk(79), ("none", 0, False)),
        (disk(80), ("grow", 125, False)),
        (disk(96), ("grow", 125, True)),
        (replace(disk(85), room=10 * GIB), ("grow", 110, False)),
        (replace(disk(85), room=GIB), ("halted", 125, False)),
        (replace(disk(99), obstacle="its class"), ("halted", 0, True)),
        (disk(10, inodes=100, inodes_used=85), ("grow", 125, False)),
        (disk(60, an_hour=100), ("none", 0, False)),
        (disk(60, an_hour=200), ("grow", 125, False)),
        (disk(60, an_hour=1000), ("grow", 310, True)),
        (disk(20, an_hour=1000), ("none", 0, False)),
        (disk(850, 900), ("grow", 1000, False)),
        (disk(850, 1000), ("at-limit", 1000, False)),
        (replace(disk(90), requested=125 * GIB), ("growing", 125, False)),
    ],
)
def test_decisions(one, expected):
    assert decided(one) == expected


@pytest.mark.parametrize(
    ("full", "doubt"),
    [
        (Disk("a", 100 * GIB), "no statistics"),
        (disk(90, at=NOW - 301), "old"),
        (disk(90, at=NOW + HOUR), "absurd"),
        (disk(120), "absurd"),
        (disk(90, available=50 * GIB), "absurd"),
        (disk(90, inodes=1, inodes_used=2), "absurd"),
        (disk(900, file_system=1000), "shared"),
        (disk(45, file_system=50), "last growth"),
        (replace(disk(85, file_system=90, at=NOW - 60), resized_at=NOW - 30), "last growth"),
        (replace(disk(85, file_system=90, delay=130), resized_at=NOW - 60), "last growth"),
    ],
)
def test_doubtful_figures_grow_nothing(full, doubt):
    assert doubt in doubt_about(full, Grown(), TIMING)
    assert decided(full)[0] == "none"


def test_inodes_that_growth_did_not_add_are_no_reason_to_grow_again():
    grown = Grown(125 * GIB, {"a": (100 * GIB, 100)})
    assert decided(disk(10, 125, inodes=100, inodes_used=90), grown=grown)[0] == "none"
    assert decided(disk(10, 125, inodes=110, inodes_used=99), grown=grown)[0] == "grow"


def test_a_step_outlasts_the_cooldown_and_fits_the_budget():
    assert decided(disk(80, an_hour=20), timing=replace(TIMING, cooldown=6 * HOUR))[1] >= 200
    three = (NOW - 4 * HOUR, NOW - 3 * HOUR, NOW - 2 * HOUR)
    assert decided(disk(80, an_hour=2.5), timing=FOUR_A_DAY)[1] == 125
    assert decided(replace(disk(80, an_hour=2.5), changes=three), timing=FOUR_A_DAY)[1] >= 130
    spent = decide(replace(disk(80), changes=(*three, NOW)), POLICY, Grown(), FOUR_A_DAY)
    assert (spent.action, spent.until) == ("wait", NOW + 20 * HOUR)


def test_settling_grows_with_the_disk_and_the_step_outlasts_it():
    ebs = replace(FOUR_A_DAY, settling=6 * HOUR)
    settling = decide(replace(disk(410, 512), changes=[NOW]), POLICY, Grown(), ebs)
    assert (settling.action, settling.until) == ("wait", NOW + 3 * HOUR)
    size = decided(disk(80, an_hour=80), timing=ebs)[1]
    assert size > decided(disk(80, an_hour=80), timing=FOUR_A_DAY)[1]
    assert size >= 80 + 80 * 6 * size / 1024


@pytest.mark.parametrize(
    ("driver", "given", "expected"),
    [
        ("ebs.csi.aws.com", None, (4, 6 * HOUR)),
        ("ebs.csi.aws.com", Budget(changes=2), (2, 6 * HOUR)),
        ("ebs.csi.aws.com", Budget(changes=4, settling=0), (4, 0)),
        ("pd.csi.storage.gke.io", None, None),
    ],
)
def test_ebs_has_its_limits_by_default(driver, given, expected):
    classes, budgets = {"old": {"provisioner": driver}}, {"old": given} if given else {}
    budget = budget_for(claim("1Gi"), classes, budgets)
    assert (budget and (budget.changes, budget.settling)) == expected


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=60), st.floats(0.01, 1))
def test_whatever_is_reported_it_keeps_the_limit_the_budget_and_one_growth_a_size(steps, by):
    policy, grown, size, shown = Policy(300 * GIB, by_share=by), Grown(), 100, 100
    grown_on, times = [], []
    for hours, (share, catches_up) in enumerate(steps):
        timing = replace(FOUR_A_DAY, now=NOW + hours * HOUR)
        shown = size if catches_up else shown
        one = disk(share * shown, size, file_system=shown, at=timing.now)
        disks = [replace(one, changes=[NOW + at * HOUR for at in times])]
        if (decision := decide(disks[0], policy, grown, timing)).action == "grow":
            assert size * GIB < decision.size <= policy.limit
            grown, size = after_growth(disks, decision.size, grown, timing), decision.size // GIB
            grown_on.append(shown)
            times.append(hours)
    assert len(grown_on) == len(set(grown_on))
    assert all(later - earlier >= 24 for earlier, later in zip(times, times[4:], strict=False))


@pytest.mark.parametrize(
    ("levels", "now", "lately"),
    [((10, 20, 30), 10, 10), ((10, 10, 40), 0, 15), ((10, 30, 50, 10, 30, 50), 20, 0)],
)
def test_a_jump_is_no_burst_and_a_sawtooth_no_trend(levels, now, lately):
    history = [(n * HOUR, level * GIB) for n, level in enumerate(levels)]
    rates = rates_of(history, disk(levels[-1]).figures)
    assert [rate * HOUR / GIB for rate in (rates.now, rates.lately)] == pytest.approx([now, lately])


def test_history_stays_short_and_ignores_a_repeat():
    history = []
    for at in range(0, 24 * HOUR, 60):
        for _ in range(2):
            history = remember(history, Figures(at, 0, at, 0))
    assert 30 < len(history) < 45
    assert history == sorted(set(history))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"grow-at": " 90 % ", "grow-by": "10Gi"}, Policy(GIB, 0.9, 0, 10 * GIB)),
        ({"grow-by": "12.5%"}, Policy(GIB, by_share=0.125)),
        *(({"grow-at": text}, None) for text in ("80", "0%", "100%", "")),
        *(({"grow-by": text}, None) for text in ("25", "0%", "lots")),
        ({"max-size": "1GB"}, None),
    ],
)
def test_options(options, expected):
    marks = {
        f"{name}.kubetend.io/data": text for name, text in {"max-size": "1Gi", **options}.items()
    }
    subject = {"kind": "StatefulSet", "metadata": {"annotations": marks}}
    if expected:
        assert policy_of(subject, "data") == expected
    else:
        with pytest.raises(BadInput, match=next(iter(options))):
            policy_of(subject, "data")


@pytest.mark.parametrize(
    "summary",
    recorded("cases/real-node/seen/summary.json", lambda p: {"1.34": json.loads(p.read_text())}),
)
def test_a_real_kubelets_figures_for_a_small_claim_are_trusted(summary):
    figures = figures_in(summary)["default", "data-db-0"]
    assert (figures.capacity, figures.used, figures.inodes_used) == (58675200, 241664, 38)
    small = Disk("data-db-0", 64 * 2**20, figures=figures)
    assert doubt_about(small, Grown(), replace(TIMING, now=figures.at)) == ""
