import pytest

from tasks.runtime.errors import BadInput
from tasks.runtime.findings.finding import Code
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.values.refs import ObjectRef
from workers.cli.printing import summary_of
from workers.systems import read_settings

BROKEN = Code("gateway", "broken", "error", "It is broken.", "Mend it.")


def about(namespace, **fields):
    return BROKEN.about(ObjectRef("Gateway", namespace, "edge"), "It is.", **fields)


def test_narrowing_hides_nothing_that_affects_the_namespace():
    kept = [about("shop"), about(""), about("infra", affects=("shop",))]
    gaps = [NotChecked("gateway", "Secrets", "No.", namespace=each) for each in (None, "shop", "x")]
    report = Report(findings=[*kept, about("infra")], not_checked=gaps).within("shop")
    assert (report.findings, report.not_checked) == (kept, gaps[:2])


@pytest.mark.parametrize(
    ("report", "summary"),
    [
        (Report(), "Nothing could be checked."),
        (Report(checked=["2 routes"]), "No findings. Checked: 2 routes."),
        (Report(findings=[about("a")], silenced=[about("b")]), "1 error; 1 silenced."),
    ],
)
def test_clean_is_said_only_of_what_was_looked_at(report, summary):
    assert summary_of(report) == summary


def test_a_silence_for_one_system_leaves_the_other_heard():
    settings = read_settings({"silences": [{"code": "no-leader", "system": "etcd"}]})
    found = [Code(system, "no-leader", "critical", "") for system in ("etcd", "fleet")]
    subject = ObjectRef("etcd", "", "main")
    assert [settings.is_silenced(code.about(subject, "")) for code in found] == [True, False]


@pytest.mark.parametrize(
    ("silence", "cause"),
    [
        ({"code": "no-leader"}, "a code of etcd and fleet"),
        ({"code": "at-limit", "system": "etcd"}, "a code of volumes"),
        ({"code": "at-limt"}, "Did you mean 'at-limit'"),
    ],
)
def test_a_silence_that_could_mean_another_code_is_refused(silence, cause):
    with pytest.raises(BadInput, match=cause):
        read_settings({"silences": [silence]})
