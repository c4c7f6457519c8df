"""Promise 5: never early, and never stuck behind a stranger."""

from itertools import combinations, pairwise

from cronlatch.model.execution import State
from cronlatch.model.runs import Reason, Trigger
from tests.simulation.kernel import EPOCH, seconds
from tests.simulation.promises.rates import turn_after
from tests.simulation.witness import FOR_EVER, grouped

PUNCTUAL = 1
# A worker's spell on the backlog, and then some.
PROMPT = 20
# A worker takes a turn of a second on what it last read of the backlog.
SEEN_WITHIN = 2


def never_early(world):
    witness = world.witness
    for stint in witness.stints:
        if stint.start + world.skew / 2 < stint.due - 1e-6:
            yield f"it began early: {stint}"
        asked = witness.asked("time", stint.args.get("n"))
        moves = [
            move
            for move in witness.all_asked("move")
            if move.document.get("id") == stint.run or not (move.granted or move.refused)
        ]
        granted = [move for move in moves if move.granted]
        times = (granted or asked)[-1:] + [move for move in moves if not move.granted]
        if asked and all(abs(request.value - stint.due) > 0.001 for request in times):
            yield f"it did not run at the time last asked for: {stint}, {times}"


def retries_back_off(world):
    for run, stints in grouped(world.witness.stints, "run").items():
        backoff = min(spec.backoff for spec in world.releases.versions(stints[0].task))
        for failed, retry in pairwise(stints):
            too_soon = retry.start + world.skew < failed.end + backoff.total_seconds()
            if retry.attempt > failed.attempt and too_soon:
                asked = world.witness.reopenings(run) or _replaces_a_due_time(world, failed, retry)
                if not asked:
                    yield f"a retry came too soon: {failed}, then {retry}"


def retry_after_is_obeyed(world):
    witness = world.witness
    for run, stints in grouped(witness.stints, "run").items():
        # An attempt that is recorded as crashed never passed on what it was told.
        failures = {a.number for a in witness.record(run).attempts if a.state is State.FAILED}
        for failed, retry in pairwise(stints):
            too_soon = retry.start + world.skew < failed.end + failed.retry_after
            if too_soon and failed.attempt in failures and not witness.reopenings(run):
                yield f"a retry came before Retry-After: {failed}, then {retry}"


def a_skipped_due_time_brings_the_retry_forward(world):
    """With no faults, that is: a due time may have read the lock before the attempt ended."""
    witness = world.witness
    for run in witness.records() if world.calm else ():
        if run.reason is Reason.OVERLAP and run.slots == 1:
            at = witness.versions[run.id][-1][0]
            versions = witness.versions[run.blocked_by]
            before = [version for written, version in versions if written < at - PUNCTUAL]
            after = [version for written, version in versions if written <= at][-1]
            if before[-1:] == [after] and after.attempts and seconds(after.not_before) > at:
                stints = [s for s in witness.stints if s.run == after.id and s.start < at]
                if stints[-1].end + stints[-1].retry_after + PUNCTUAL < at:
                    yield f"{run.id} was skipped for a retry that went on waiting: {after}"


def due_times_in_a_pause_do_not_run(world):
    witness = world.witness
    for run, (stint, *_) in grouped(witness.stints, "run").items():
        record = witness.record(run)
        if record.trigger in (Trigger.SCHEDULE, Trigger.CATCH_UP) and not record.actions:
            for pause, since, until in _certain_pauses(world, stint.task):
                if since < stint.due < until:
                    yield f"it was due in a pause, yet it ran: {stint}, {pause}"


def pauses_hold(world):
    """A fence is the time at which the lock was asked for, which a slow reply cannot blur."""
    witness = world.witness
    for (task, *_), stints in grouped(witness.stints, "task", "run", "attempt").items():
        stint = stints[0]
        asked_at = stint.fence / 1e6 - EPOCH.timestamp()
        handed_off = witness.asked("trigger", stint.args.get("n"))
        for pause, since, until in _certain_pauses(world, task):
            accepted_before = any(request.sent < since for request in handed_off)
            # Nor can it be told when an attempt began whose first slice never ran.
            unseen = witness.record(stint.run).sliced and stint.resumed_from
            if since < asked_at < until and not (accepted_before or unseen):
                yield f"it began during a pause: {stint}, {pause}"


def a_free_lock_means_a_prompt_start(world):
    """With no faults, only what shares its lock, or for a one-off the backlog, may delay a run."""
    if not world.calm:
        return
    witness = world.witness
    by_lock = grouped(witness.stints, "lock")
    backlog = [s for s in witness.stints if witness.record(s.run).backlog]
    for run, (stint, *_) in grouped(witness.stints, "run").items():
        created, first = witness.versions[run][0]
        if witness.asked("pause", stint.task) or witness.record(run).actions or not stint.spec:
            continue
        jitter = stint.spec.jitter.total_seconds() if stint.spec.jitter else 0
        ready = max(created, stint.due + (jitter if first.trigger is Trigger.SCHEDULE else 0))
        rivals = by_lock[stint.lock] + (backlog if first.backlog else [])
        earlier = [rival for rival in rivals if rival.start < stint.start]
        free = max([ready, *(min(rival.end or FOR_EVER, stint.start) for rival in earlier)])
        free = max([free, *(turn_after(rival) for rival in earlier if rival.lock == stint.lock)])
        # Between slices a run keeps the lock, until its next slice or a cancel.
        sliced = {r.run for r in earlier if r.lock == stint.lock and r.outcome is State.RUNNING}
        free = max(
            [free, *(at for each in sliced for at in _ends(world, each) if at < stint.start)]
        )
        # A run-time schedule's run waits for the retries of those before it.
        ahead = first
        while before := witness.versions.get(ahead.follows):
            ahead = before[0][1]
            free = max(free, next((at for at, r in before if r.ended and at < stint.start), 0))
        queued = any(version.state is State.WAITING for _, version in witness.versions[run])
        # A line may be held up by a retry's backoff, or by a server that has not asked again.
        if first.external or (queued and not _has_plain_line(world, stint)):
            continue
        if stint.start - free > (PROMPT if first.backlog else PUNCTUAL):
            yield f"it could have begun at {free:.3f}: {stint}"


def one_offs_go_oldest_first(world):
    """With no faults, that is: a stale index may hide the oldest."""
    if not world.calm:
        return
    witness = world.witness
    firsts = [stints[0] for stints in grouped(witness.stints, "run").values()]
    plain = [
        stint
        for stint in firsts
        if witness.record(stint.run).trigger is Trigger.ONE_OFF
        and not (witness.record(stint.run).actions or witness.asked("pause", stint.task))
        and stint.spec.concurrency == 1
    ]
    for line in grouped(plain, "lock").values():
        for ahead, behind in combinations(line, 2):
            waiting_since = max(behind.due, witness.created(behind.run))
            if behind.due < ahead.due and waiting_since + SEEN_WITHIN < _chosen_at(world, ahead):
                yield f"{ahead} went before {behind}, which was older and waiting"


def _chosen_at(world, stint):
    """One look at the backlog serves a round, in which other tasks may have had their turns."""
    since = max(stint.due, world.witness.created(stint.run))
    others = (
        s for s in world.witness.stints if s.machine is stint.machine and s.task != stint.task
    )
    return min((s.start for s in others if since < s.start < stint.start), default=stint.start)


def _ends(world, run_id):
    versions = world.witness.versions[run_id]
    return (at for (_, before), (at, run) in pairwise(versions) if before.reserved and run.ended)


def _certain_pauses(world, task):
    pauses = world.witness.asked("pause", task)
    changes = pauses + world.witness.asked("resume", task)
    for pause in pauses:
        ends = [change.sent for change in changes if change.sent > pause.sent]
        if pause.granted:
            until = min([pause.value or FOR_EVER, *ends])
            yield pause, pause.answered + world.skew, until - world.skew


def _replaces_a_due_time(world, failed, retry):
    """One of its own series was skipped for `overlap` while it waited."""
    return any(
        failed.end <= at <= retry.start
        for versions in world.witness.versions.values()
        for at, run in versions
        if run.reason is Reason.OVERLAP and _series(run) == _series(failed)
    )


def _series(run):
    return run.task, run.args.get("schedule") or run.args


def _has_plain_line(world, stint):
    specs = world.releases.history[0].tasks.values()
    names = (stint.lock, stint.lock.replace("/1", "/{order}"))
    sharing = [spec for spec in specs if spec is stint.spec or spec.lock in names]
    return not any(spec.retries or spec.external for spec in sharing)
