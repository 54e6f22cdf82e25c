"""What every job does with a key before its own pass: fan `*` out, and ignore a bad one."""

from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.system import EVERYTHING, Job, Request


def run_pass(runtime: Runtime, job: Job, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return fan_out(runtime, job) if job.keys else job.run(runtime, request)
    try:
        parsed = job.parse(runtime, request.key)
    except BadInput as error:
        return ignored(str(error))
    return job.run(runtime, replace(request, parsed=parsed))


def fan_out(runtime: Runtime, job: Job) -> Outcome:
    """A key that has vanished gets a last pass too, which retires its findings."""
    keys = dict.fromkeys(
        [*(job.keys(runtime) if job.keys else ()), *runtime.findings.keys(job.name)]
    )
    keys.pop(EVERYTHING, None)
    runtime.ledger.add(job, keys)
    return done(f"queued {len(keys)}")


def resync_of(job: Job, name: str, help: str) -> Job:
    """A task of its own for `job`'s fan-out, which beat can schedule and Flower can show."""
    return Job(
        name,
        lambda runtime, _request: fan_out(runtime, job),
        help,
        parse=no_key,
        pausable=job.pausable,
    )


def no_key(_runtime: Runtime, key: str) -> None:
    """The `parse` of a job that covers everything at once."""
    raise BadInput(f"this task takes no key, so {key!r} names nothing. Send none.")
