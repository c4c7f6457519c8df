"""One task or one run, with what an operator needs to see around it."""

from datetime import datetime

from msgspec import Struct

from cronlatch.arguments.signature import PLACEHOLDER
from cronlatch.aws.table.trouble import with_schedules
from cronlatch.aws.telemetry import log_url
from cronlatch.engine import operations
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.commit import locks_of
from cronlatch.engine.lookup import LONGEST_NAME, find_run, not_deployed
from cronlatch.model.execution import State
from cronlatch.model.locks import ClaimState, Lock
from cronlatch.model.runs import RunRecord, due_id, lock_name
from cronlatch.model.status import Pause, TaskStatus
from cronlatch.model.tasks import TaskSpec
from cronlatch.model.trouble.listings import Listing
from cronlatch.model.trouble.problems import ABANDONED, TimeFormat
from cronlatch.model.wording import describe_run, describe_skip, describe_turn, joined
from cronlatch.text.times import find_zone, format_local
from cronlatch.views import activity, history, overview
from cronlatch.views.batches import Family, family
from cronlatch.views.overview import StackHealth, TaskSummary
from cronlatch.views.schedules import has_schedules
from cronlatch.views.standing import read_standings

DUE_TIMES_SHOWN = 5
RUNS_SHOWN = 20


class Holder(Struct, frozen=True, kw_only=True):
    run: str
    task: str
    until: datetime | None  # the lease's end; None while the lock is kept for a worker to arrive


class Waiter(Struct, frozen=True, kw_only=True):
    run: str
    task: str
    due: datetime


class LockView(Struct, frozen=True, kw_only=True):
    name: str
    slots: int
    holders: list[Holder]
    next_turn: datetime | None  # while a rate allows no start
    waiting: list[Waiter]  # the first RUNS_SHOWN, in the order that they will start


class TaskDetail(Struct, frozen=True, kw_only=True):
    health: StackHealth
    summary: TaskSummary
    spec: TaskSpec
    has_schedules: bool  # made at run time
    locks: list[LockView]  # a lock named after arguments is listed only while it is in use
    coming: list[datetime]
    cancelled: list[datetime]  # due times that would be among those
    last_pause: Pause | None  # ended or not


class RunDetail(Struct, frozen=True, kw_only=True):
    run: RunRecord
    status: str  # a sentence or two
    timezone: str  # its run-time schedule's, or else its task's
    log_url: str | None  # of the latest attempt
    in_the_way: RunRecord | None  # what it was skipped for, or is waiting behind
    can_cancel: bool
    can_retry: bool
    unresolved: bool
    can_dismiss: bool
    family: Family


def task_detail(engine: Engine, key: str, show_time: TimeFormat = format_local) -> TaskDetail:
    now, registry = engine.clock.now(), engine.table.registry_of(key[:LONGEST_NAME])
    if (task := registry.tasks.get(key)) is None:
        raise not_deployed(engine, key)
    running = history.oldest(engine, key, State.RUNNING, RUNS_SHOWN)
    waiting = history.oldest(engine, key, State.WAITING, RUNS_SHOWN)
    standing = read_standings(engine, lambda: registry, now, only=key)[key]
    status, scheduled = registry.status(key), has_schedules(engine, key)

    slots = {run.lock: run.slots for run in (*running, *waiting)}
    if (concurrency := task.spec.concurrency) and not PLACEHOLDER.search(task.spec.lock or ""):
        slots = {lock_name(task.spec, "", {}): concurrency} | slots
    locks = engine.table.locks(slots) | locks_of(engine, [r for r in running if r.has_no_lock])
    due_times = overview.coming_due_times(task, status, now, DUE_TIMES_SHOWN)
    planned = engine.table.runs(due_id(engine.settings.stack, key, due) for due in due_times)
    cancelled = [run.scheduled_for for run in planned if run.state is State.CANCELLED]
    return TaskDetail(
        health=overview.stack_health(engine, registry, now, show_time),
        summary=overview.summarise(task, standing, scheduled, engine.settings, now, show_time),
        spec=task.spec,
        has_schedules=scheduled,
        locks=[
            _lock_view(locks[name].under(task.spec, now), slots[name], waiting, now)
            for name in slots
        ],
        coming=[due for due in due_times if due not in cancelled],
        cancelled=cancelled,
        last_pause=status.pause,
    )


def run_detail(engine: Engine, run_id: str, show_time: TimeFormat = format_local) -> RunDetail:
    now, run = engine.clock.now(), find_run(engine, run_id)
    known = engine.table.subjects([run.task])
    spec, status = known.spec(run.task), known.status(run.task)
    blocker, turn = run.blocked_by, None
    if run.state is State.WAITING and not run.is_held:
        lock = engine.table.lock(run.lock)
        blocker = next((holder.run for holder in lock.holders(now)), blocker)
        turn = (lock.under(spec, now) if spec else lock).next_turn(now, run.id)
    stream = run.attempts[-1].place.log_stream if run.attempts else None
    timezone = run.schedule.timezone if run.schedule else spec.timezone if spec else "UTC"
    unresolved = _is_unresolved(engine, run, spec, status)
    described = describe_run(run, now, find_zone(timezone), show_time)
    return RunDetail(
        run=run,
        status=ABANDONED
        if activity.abandoned(engine, [run], now)
        else joined([described, describe_turn(turn, now), describe_skip(run, status.pause)]),
        timezone=timezone,
        log_url=log_url(engine.settings, stream),
        in_the_way=engine.table.run(blocker) if blocker else None,
        can_cancel=not run.ended and not run.cancelling,
        can_retry=operations.is_retryable(run),
        unresolved=unresolved,
        can_dismiss=unresolved and run.ended,
        family=family(engine, run),
    )


def _is_unresolved(
    engine: Engine, run: RunRecord, spec: TaskSpec | None, status: TaskStatus
) -> bool:
    """Its record learns of a later success only from the next tick."""
    if not (run.unresolved and run.ended):
        return run.unresolved
    (listing,) = with_schedules(engine.table, [Listing.of(run)])
    return not listing.is_superseded(spec, status.succeeded_through)


def _lock_view(lock: Lock, slots: int, waiting: list[RunRecord], now: datetime) -> LockView:
    claims = [claim for claim in lock.live(now) if claim.state is ClaimState.WAITING]
    # One-offs wait behind every claim, and have none of their own.
    waiters = [Waiter(run=claim.run, task=claim.task, due=claim.due) for claim in claims] + [
        Waiter(run=run.id, task=run.task, due=run.scheduled_for)
        for run in waiting
        if run.backlog and run.lock == lock.name and not run.is_held
    ]
    return LockView(
        name=lock.name,
        slots=slots,
        holders=[Holder(run=c.run, task=c.task, until=c.expires_at) for c in lock.holders(now)],
        next_turn=lock.next_turn(now),
        waiting=waiters[:RUNS_SHOWN],
    )
