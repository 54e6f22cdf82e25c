from tasks.runtime.errors import BadInput
from tasks.runtime.fan_out import no_key, run_pass
from tasks.runtime.findings.finding import Code
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.outcome import done
from tasks.runtime.passes import run_message
from tasks.runtime.system import EVERYTHING, Job, Request
from tasks.runtime.values.refs import ObjectRef

BROKEN = Code("routing", "broken", "error", "It is broken.", "Mend it.")
UNREAD = NotChecked("routing", "Pods", "There is no right.")


def test_everything_fans_out_and_what_a_vanished_key_reported_is_retired(make_fleet):
    fleet, existing = make_fleet(), {"a", "b"}

    def parse(_runtime, key):
        if key not in existing:
            raise BadInput(f"{key} is gone.")
        return ObjectRef("Service", "shop", key)

    def run(_runtime, request):
        found = BROKEN.about(request.parsed, "It is.")
        return done().with_report(Report(findings=[found], not_checked=[UNREAD]))

    job = Job("kubetend.routing.test", run, "", parse=parse, keys=lambda _runtime: existing)

    def stored_after_a_resync():
        fleet.runtime.ledger.add(job, [EVERYTHING])
        while fleet.messages:
            run_message(fleet.runtime, job, fleet.messages.popleft()[1])
        return dict(fleet.runtime.findings.reports(job.name))

    assert stored_after_a_resync().keys() == {"a", "b"}
    existing.remove("b")
    ((key, report),) = stored_after_a_resync().items()
    (finding,) = report.findings
    assert (key, report.not_checked) == ("a", [UNREAD])
    assert (finding.subject, finding.namespace, finding.action) == (
        "service/shop/a",
        "shop",
        "Mend it.",
    )


def test_a_job_that_takes_no_key_ignores_one():
    job = Job("kubetend.routing.test", lambda *_: done("ran"), "", parse=no_key)
    outcomes = [run_pass(None, job, Request(key)) for key in (EVERYTHING, "web")]
    assert [(each.message[:7], each.reason) for each in outcomes] == [
        ("ran", ""),
        ("ignored", "ignored"),
    ]
