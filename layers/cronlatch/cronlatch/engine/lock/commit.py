"""The one way to write a run: in one transaction with its lock and its task's status."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from cronlatch.aws.table.writes import Write, Written, batches
from cronlatch.aws.wakeups import in_parallel
from cronlatch.engine.batches.waiting import disturb_batches, wake_batches
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.waking import wake_after
from cronlatch.engine.retrying import until_written
from cronlatch.errors import NotFound
from cronlatch.model import transitions
from cronlatch.model.execution import State
from cronlatch.model.locks import MAX_CLAIMS, ClaimState, Lock, NoLock, claim_state_of
from cronlatch.model.runs import RunRecord

Change = Callable[[RunRecord, Lock], RunRecord | None]


class RunAndLock(NamedTuple):
    """A run and its lock, as last seen."""

    run: RunRecord
    lock: Lock


def commit(
    engine: Engine,
    runs: Sequence[RunRecord],
    lock: Lock | None = None,
    write: Write | None = None,
    *,
    counted: int = 0,
    summed: bool = True,
) -> Written:
    """Writes the runs, their claims on `lock`, and whatever is in `write` already, or nothing.

    At most one run may end. If it is a gap, `counted` of its due times were in an earlier
    version of it, and a run with none left is not added to its task's status. Nor is one that is
    not to be `summed` here: its caller uses `Summaries`.
    """
    write = write or engine.table.begin()
    if lock:
        runs = [_within_limit(run, lock) for run in runs]
        for run in runs:
            lock = lock.reflecting(run, write.now)
        if isinstance(lock, NoLock):
            runs = [lock.kept_in(run) for run in runs]
        else:
            has_room = lock.has_room(runs[0].slots, write.now)
            write.put(replace(lock, wanted=lock.wanted and not has_room))
    news = [replace(run, count=run.count - counted) for run in runs if run.ended]
    news = [run for run in news if run.count]
    for run in runs:
        write.put(run)
        write.keep_schedule_success(run)
        left_to_caller = not summed and run.state is State.SUCCEEDED
        if (run.ended and not left_to_caller) or (run.actions and run.state is State.SCHEDULED):
            write.keep_key(run)
    for later in engine.table.runs(run.holds_back for run in news if run.holds_back):
        if freed := transitions.let_go(later, [run.id for run in news]):
            write.put(freed)
    for run in news if summed else ():
        write.account_for(run)
        write.keep_large_result(run)
    if written := engine.table.apply(write):
        for run in news:
            engine.telemetry.ended(run)
    return written


def commit_each(engine: Engine, runs: Iterable[RunRecord]) -> list[RunRecord]:
    """For runs that neither end nor change their claim. Returns those that it wrote,
    and leaves out those that someone else had changed meanwhile."""
    stored: list[RunRecord] = []

    def write(batch: list[RunRecord]) -> None:
        for _ in until_written(engine):
            if not batch or (written := commit(engine, batch)):
                break
            batch = [run for run in batch if not written.was_stale(run)]
        stored.extend(batch)

    in_parallel(write, list(batches(runs)), engine.threads)
    return stored


def update_run(
    engine: Engine,
    run: RunRecord,
    change: Change,
    *,
    lock: Lock | None = None,
    draining: bool = False,
    summed: bool = True,
    patient: bool = True,
) -> RunAndLock:
    """Apply `change` to the run's latest version. It returns None to leave that version be."""
    for _ in until_written(engine):
        lock = read_or_presume_lock(engine, run, lock)
        if (changed := change(run, lock)) is None:
            break
        has_claim = claim_state_of(run) or claim_state_of(changed)
        write = engine.table.begin()
        write.patient = patient
        disturbed = disturb_batches(engine, write, run, changed)
        written = commit(engine, [changed], lock if has_claim else None, write, summed=summed)
        if written:
            wake_batches(engine, disturbed if changed.ended else ())
            wake_after(engine, written, lock, draining=draining)
            return RunAndLock(written.stored(run), written.stored(lock) if has_claim else lock)
        if (found := written.found(run)) is None:
            raise NotFound(f"Run {run.id} is gone: its schedule changed, or history ran out.")
        run, lock = found, written.found_lock(lock) if has_claim else None
    assert lock
    return RunAndLock(run, lock)


def update_each(
    engine: Engine, runs: Iterable[RunRecord], change: Change, locks: Mapping[str, Lock] = {}
) -> None:
    by_task: dict[str, list[RunRecord]] = {}
    for run in runs:
        by_task.setdefault(run.task, []).append(run)

    # One task's runs all write its status, so side by side they would only conflict.
    def in_turn(runs: list[RunRecord]) -> None:
        for run in runs:
            with suppress(NotFound):
                update_run(engine, run, change, lock=locks.get(run.lock))

    in_parallel(in_turn, list(by_task.values()), engine.threads)


def locks_of(engine: Engine, runs: Sequence[RunRecord]) -> dict[str, Lock]:
    stored = engine.table.locks(run.lock for run in runs if not run.has_no_lock)
    return stored | {run.lock: NoLock.of(run) for run in runs if run.has_no_lock}


def read_or_presume_lock(engine: Engine, run: RunRecord, known: Lock | None = None) -> Lock:
    if run.has_no_lock:
        return NoLock.of(run)
    if known and known.name == run.lock and not isinstance(known, NoLock):
        return known
    if claim_state_of(run):
        return engine.table.lock(run.lock)
    return Lock.presumed_idle(run.lock, engine.clock.now())


def _within_limit(run: RunRecord, lock: Lock) -> RunRecord:
    """A run for which the lock's own queue has no room waits in the backlog."""
    joins_queue = (
        claim_state_of(run) in (ClaimState.WAITING, ClaimState.DEFERRED) and not run.external
    )
    if (
        joins_queue
        and run.lock == lock.name
        and sum(claim.run != run.id for claim in lock.claims) >= MAX_CLAIMS
    ):
        return replace(run, state=State.SCHEDULED, backlog=True, set_aside=False, stale_at=None)
    return run
