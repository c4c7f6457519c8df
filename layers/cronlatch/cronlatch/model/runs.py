"""The record of a run."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cronlatch.arguments.signature import fill_lock
from cronlatch.errors import Invalid
from cronlatch.model.execution import LastSuccess, State
from cronlatch.model.records import Record, digest
from cronlatch.model.tasks import TaskSpec

UNFINISHED = frozenset({State.SCHEDULED, State.WAITING, State.RUNNING})
TROUBLE = frozenset({State.FAILED, State.TIMED_OUT, State.CRASHED, State.MISSED})
# Set as an attempt ends. A write of many runs has no room to list any.
TO_BE_LISTED = ""
CHILDREN_KEPT = 10


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    CATCH_UP = "catch_up"
    EVENT = "event"  # an EventBridge schedule of the user's own
    HTTP = "http"
    MANUAL = "manual"
    ONE_OFF = "one_off"
    BACKFILL = "backfill"


class Reason(StrEnum):
    """Why a run ended without the task deciding it."""

    OVERLAP = "overlap"
    LOCK_HELD = "lock_held"
    COOLDOWN = "cooldown"
    RATE = "rate"
    PAUSED = "paused"
    OUTAGE = "outage"
    TOO_OLD = "too_old"
    EXPIRED = "expired"
    UNCLAIMED = "unclaimed"
    REPLACED = "replaced"
    REQUESTED = "requested"
    DEADLINE = "deadline"
    TASK_REMOVED = "task_removed"


class Place(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an attempt ran, and so where its whole output is."""

    request_id: str | None = None
    log_stream: str | None = None
    host: str | None = None


class Attempt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    number: int
    token: str  # token, fence and place are those of the latest slice
    fence: int
    place: Place
    started_at: datetime
    slices: int = 1
    state: State = State.RUNNING
    finished_at: datetime | None = None
    error: str | None = None
    traceback: str | None = None
    output: str = ""

    def duration(self, now: datetime) -> timedelta:
        """So far, if it is still running."""
        return (self.finished_at or now) - self.started_at


class Action(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something done to a run or a task from outside: when, why, and by whom."""

    action: str
    at: datetime
    note: str = ""
    by: str | None = None  # a key's name, or "admin"


class StoredArgs(Struct, frozen=True, omit_defaults=True):
    """Large arguments have an item of their own, so that they are written once."""

    ttl: int | None = None  # given in advance, and in force while it suits the run


class ScheduleRef(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The run-time schedule that a run is a due time of."""

    key: str
    generation: str
    timezone: str = "UTC"
    deleted: bool = False  # while the run was running


class RunRecord(Record, frozen=True, kw_only=True):
    id: str
    task: str
    trigger: Trigger
    state: State
    args: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    key: str | None = None
    parent: str | None = None  # the run that stored it
    enqueued_by: str | None = (
        None  # not in `actions`, which mark a run as changed since it was stored
    )
    schedule: ScheduleRef | None = None
    follows: str | None = None  # an earlier run of that schedule, which must end first
    holds_back: str | None = None  # the later one that is held until this one ends
    owner: str | None = None  # for the line that is logged as it ends
    created_at: datetime
    scheduled_for: datetime
    not_before: datetime
    expires_at: datetime | None = None
    stale_at: datetime | None = None  # from then on, `catch_up` decides whether it starts
    external: bool = False
    backlog: bool = False  # it takes its turn among the one-offs, instead of being woken itself
    ticket: str = ""  # keeps one-offs that are due together in the order they were stored

    lock: str
    slots: int = 1
    reserved: bool = False  # the lock is kept for it until a worker arrives
    set_aside: bool = False  # out of its lock's queue for now, as in a pause, but it keeps its turn
    lease_ends_at: datetime | None = None  # only if it has no lock, which would hold the lease
    stored_args: StoredArgs | None = None
    first_format: bool = False  # format 1's code may be working on it, so it must stay readable

    # Copied from the task at each start, so that a crash can be settled from the record alone.
    retries: int = 0
    backoff: timedelta = timedelta(0)
    lease: timedelta = timedelta(0)

    attempts: tuple[Attempt, ...] = ()
    started_at: datetime | None = None
    retries_used: int = 0
    earliest_retry: datetime | None = None  # a due time may cut its backoff short, but only to this
    checkpoint: Any = None
    sliced: bool = False
    deadline_at: datetime | None = None
    cancelling: Reason | None = None
    actions: tuple[Action, ...] = ()

    children: tuple[str, ...] = ()  # the first few runs that it stored, outside any batch
    child_count: int = 0
    batches: tuple[str, ...] = ()  # those that it opened
    awaited_by: tuple[
        str, ...
    ] = ()  # the batches that it is an item or the caller of, until tidied

    finished_at: datetime | None = None
    result: Any = None
    error: str | None = None
    reason: Reason | None = None
    blocked_by: str | None = None  # the run that it was skipped for, or is held behind
    count: int = 1  # a gap is one record for all its due times, from `scheduled_for` to `through`
    through: datetime | None = None
    named_by: tuple[str, str] | None = None  # the declared schedule and zone, as a gap was made
    unresolved: bool = (
        False  # it ended badly. This stays set while an operator's retry is under way
    )
    listed_at: str | None = None  # where its Listing is. Each write of the run keeps this right

    @property
    def ended(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def may_leave_history(self) -> bool:
        return self.ended and not (self.unresolved or self.awaited_by)

    @property
    def executing(self) -> bool:
        """An attempt has the lock under a lease. False between slices."""
        return self.state is State.RUNNING and not self.reserved

    @property
    def is_held(self) -> bool:
        """It waits for an earlier run of its schedule to end, and no worker looks at it."""
        return self.state is State.WAITING and self.blocked_by is not None

    @property
    def has_no_lock(self) -> bool:
        return self.lock == f"{self.task}#{self.id}" and not self.first_format

    @property
    def untouched(self) -> bool:
        """It has neither begun, nor joined a queue, nor been given the lock."""
        return self.state is State.SCHEDULED and not (
            self.attempts or self.reserved or self.set_aside
        )

    @property
    def is_due_time(self) -> bool:
        """Its time matters: it is dropped if that falls in a pause, where other work would wait."""
        due = (Trigger.SCHEDULE, Trigger.CATCH_UP, Trigger.EVENT)
        return self.trigger in due and not self.attempts and not self.actions

    @property
    def was_requested(self) -> bool:
        return self.trigger in (Trigger.HTTP, Trigger.MANUAL)

    @property
    def is_routine(self) -> bool:
        """A due time, or a trigger without arguments: the task's next such run does the same."""
        is_one_off = self.trigger is Trigger.ONE_OFF
        return not (self.args or is_one_off or self.is_backfill or self.schedule)

    @property
    def is_backfill(self) -> bool:
        return self.trigger is Trigger.BACKFILL or any(a.action == "backfill" for a in self.actions)

    @property
    def all_actions(self) -> tuple[Action, ...]:
        """As people are shown them."""
        if self.enqueued_by is None:
            return self.actions
        return Action(action="enqueue", at=self.created_at, by=self.enqueued_by), *self.actions

    @property
    def resolution(self) -> Action | None:
        """What resolved it, unless that was a retry of its own."""
        last = self.actions[-1] if self.actions and not self.unresolved else None
        return last if last and last.action in ("dismiss", "resolve") else None

    @property
    def success(self) -> LastSuccess | None:
        """Stored apart from the run, because a monthly task's last success outlives its history."""
        if self.state is not State.SUCCEEDED or self.finished_at is None:
            return None
        return LastSuccess(
            run_id=self.id,
            scheduled_for=self.scheduled_for,
            finished_at=self.finished_at,
            result=self.result,
        )

    @property
    def tasks_success(self) -> LastSuccess | None:
        """A run-time schedule has a last success of its own, and must not move its task's."""
        return None if self.schedule else self.success

    @property
    def is_request(self) -> bool:
        """A caller wants it now, and would rather be refused than wait."""
        return self.was_requested and self.revision is None

    @property
    def series(self) -> str | None:
        """Runs of one series are each other's "previous run" as far as `overlap` goes."""
        return None if self.backlog else digest(self.task, self.args)[:12]

    def is_executing_with(self, token: str) -> bool:
        return self.executing and self.attempts[-1].token == token

    def has_expired(self, now: datetime) -> bool:
        return not self.attempts and self.expires_at is not None and now > self.expires_at

    def is_stale(self, now: datetime) -> bool:
        return self.untouched and self.stale_at is not None and now > self.stale_at


class KeyRecord(Record, frozen=True, kw_only=True):
    """Points from a one-off's key to its run, so that the key can be freed and the run kept."""

    task: str
    key: str
    run: str  # empty once it is freed. The record stays, so that a delayed write cannot take it
    request: str = ""  # a digest of the body that it was stored with


def with_children(run: RunRecord, ids: Sequence[str]) -> RunRecord:
    children = (*run.children, *ids)[:CHILDREN_KEPT]
    return replace(run, children=children, child_count=run.child_count + len(ids))


def due_id(stack: str, task: str, due: datetime, args: dict[str, Any] | None = None) -> str:
    """Whoever creates the run for a due time arrives at the same id, so there is one run."""
    return digest(stack, task, due.timestamp(), args or {})


def lock_name(
    spec: TaskSpec, run_id: str, args: dict[str, Any], schedule: ScheduleRef | None = None
) -> str:
    if spec.concurrency is None:
        # It excludes nobody, but still needs a lease so that a crash is noticed.
        return f"{spec.key}#{run_id}"
    if spec.lock is not None:
        return fill_lock(spec.lock, spec.signature, args)
    return f"{spec.key}#schedule {schedule.key}" if schedule else spec.key


def as_declared(run: RunRecord, spec: TaskSpec) -> RunRecord:
    """A run stored before a deploy takes the lock that its task names now."""
    try:
        lock = lock_name(spec, run.id, run.args, run.schedule)
    except Invalid:
        lock = run.lock  # its arguments no longer fit, which the attempt will report
    return replace(
        run, lock=lock, slots=spec.concurrency or 1, external=spec.external, owner=spec.owner
    )


def new_run(
    spec: TaskSpec,
    run_id: str,
    trigger: Trigger,
    *,
    at: datetime,
    now: datetime,
    args: dict[str, Any] | None = None,
) -> RunRecord:
    expires = None if trigger is Trigger.BACKFILL else spec.expires
    return RunRecord(
        id=run_id,
        task=spec.key,
        trigger=trigger,
        state=State.SCHEDULED,
        args=args or {},
        created_at=now,
        scheduled_for=at,
        not_before=at,
        expires_at=None if expires is None else at + expires,
        external=spec.external,
        owner=spec.owner,
        backlog=trigger in (Trigger.ONE_OFF, Trigger.BACKFILL),
        lock=lock_name(spec, run_id, args or {}),
        slots=spec.concurrency or 1,
    )
