"""Where a run is listed in the three indexes."""

from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct

from cronlatch.aws.table.keys import Item, stamp
from cronlatch.model.execution import State
from cronlatch.model.records import digest
from cronlatch.model.runs import RunRecord
from cronlatch.model.schedules.record import ScheduleRecord
from cronlatch.model.timing import HORIZON
from cronlatch.model.trouble.lateness import waiting_since
from cronlatch.text.times import END_OF_TIME

FIRST = datetime.fromtimestamp(0, UTC)
# Where a state would be, in `by_state`.
SCHEDULES = "schedules"
# A sort key holds 1,024 bytes, and a character takes up to four.
KEY_LISTED = 200
SINCE = "x"  # between a ticket and a time, both in hex. It goes in cursors, and so in URLs


class Phase(StrEnum):
    """The partitions of the `due` index. Every unfinished run is in exactly one."""

    LATER = "later"  # due beyond the tick's horizon
    BACKLOG_LATER = "shelved"  # the same for the backlog, which must not hide the others
    TIMED = "timed"  # to be woken at its time
    EXTERNAL = "external"  # for `cronlatch exec` to take
    QUEUED = "queued"  # in the queue that its lock keeps, or held behind another run
    BACKLOG = "backlog"  # for the backlog's workers
    BACKLOG_WAITING = "parked"  # backlog that found its lock held
    RUNNING = "running"
    SCHEDULES = "schedules"  # not runs, but run-time schedules, by when each is to be planned


# These sort by task first, so that no task's runs can hide another's. The rest sort by time.
BY_TASK = frozenset({Phase.BACKLOG, Phase.BACKLOG_WAITING, Phase.QUEUED})


class Entry(Struct, frozen=True):
    """A run as the `due` index shows it, which may be out of date."""

    phase: Phase
    run: str
    task: str
    lock: str  # a digest of the name
    at: datetime
    ticket: str
    scheduled_for: str = ""  # a stamp, for a running run, whose `at` is when it started

    @property
    def rank(self) -> tuple[datetime, str, str]:
        return self.at, self.ticket, self.run

    @property
    def since(self) -> datetime:
        """When it began to wait, to the second."""
        began = self.ticket.partition(SINCE)[2]
        return datetime.fromtimestamp(int(began, 16), UTC) if began else self.at

    @property
    def queue(self) -> str:
        """How its place begins, in a phase that sorts by task."""
        return self.task if self.phase is Phase.BACKLOG else f"{self.task} {self.lock}"

    @property
    def position(self) -> str:
        """Unlike a position in the other indexes, it has a ticket between the time and the id."""
        return f"{self.scheduled_for or stamp(self.at)} {self.ticket} {self.run}"


def fraction(lock: str) -> float:
    """Where a lock's digest falls in [0, 1). Shards and workers both divide that range."""
    return int(lock[:8], 16) / 2**32


def listed_by_state(run: RunRecord) -> bool:
    """An ordinary run costs no writes to `by_state`.

    Until it ends, `due` has it with its time. Once it has succeeded, `history` is enough.
    """
    if run.started_at and run.started_at < run.scheduled_for:
        return True
    if run.state is State.SCHEDULED:
        on_time = run.not_before == run.scheduled_for
        soon = run.not_before <= run.created_at + HORIZON
        return not (on_time and soon) or run.external or (run.reserved and run.backlog)
    return not (run.state is State.SUCCEEDED or run.executing)


def phase_of(run: RunRecord, now: datetime) -> Phase:
    if run.executing:
        return Phase.RUNNING
    if run.state is State.WAITING:
        return Phase.BACKLOG_WAITING if run.backlog and not run.is_held else Phase.QUEUED
    if run.external:
        return Phase.EXTERNAL
    if run.not_before > max(now, run.created_at) + HORIZON:
        return Phase.BACKLOG_LATER if run.backlog else Phase.LATER
    return Phase.BACKLOG if run.backlog else Phase.TIMED


def decode_entry(item: Item) -> Entry:
    phase = Phase(item["line"]["S"].partition(" ")[0])
    parts = item["place"]["S"].split(" ")
    task, at = (parts[0], parts[-3]) if phase in BY_TASK else (parts[1], parts[0])
    entry = (phase, parts[-1], task, item["lock"]["S"], datetime.fromisoformat(at), parts[-2])
    return Entry(*entry, "".join(parts[2:-2]) if phase is Phase.RUNNING else "")


def entry_for(run: RunRecord, now: datetime) -> Entry:
    """As the index will show an unfinished run, once it has caught up."""
    return decode_entry({name: {"S": value} for name, value in index_keys(run, now).items()})


def index_keys(run: RunRecord, now: datetime) -> dict[str, str]:
    """As they are before `Shards` has spread them."""
    keys = {"task": run.task, "listed": f"{stamp(run.scheduled_for)} {run.id}"}
    if listed_by_state(run):
        keys["task_state"] = f"{run.task} {run.state}"
    if run.ended:
        return keys
    # A task's held runs are one queue, so that thousands of schedules cost the tick one read.
    phase, lock = phase_of(run, now), digest(run.task, "held") if run.is_held else digest(run.lock)
    # A next slice goes first, since the others are waiting for its lock.
    at = stamp(FIRST if run.reserved else run.not_before)
    if phase is Phase.BACKLOG:
        order = f"{run.task} {at}"
    elif phase in BY_TASK:
        order = f"{run.task} {lock} {at}"
    elif phase is Phase.RUNNING:
        order = f"{stamp(run.not_before)} {run.task} {stamp(run.scheduled_for)}"
    else:
        order = f"{stamp(run.not_before)} {run.task}"
    return keys | {"line": phase, "place": f"{order} {_ticket(run)} {run.id}", "lock": lock}


def _ticket(run: RunRecord) -> str:
    """Retries, backfills and backdated one-offs sort by an old time, but began to wait later."""
    began = int((waiting_since(run) or END_OF_TIME).timestamp())
    is_later = run.backlog and began > run.not_before.timestamp()
    return f"{run.ticket}{SINCE}{began:x}" if is_later else run.ticket


def schedule_keys(own: ScheduleRecord) -> dict[str, str]:
    keys = {"task_state": f"{own.task} {SCHEDULES}", "listed": f"{own.key[:KEY_LISTED]} {own.id}"}
    if own.visit_at is None:
        return keys
    place = f"{stamp(own.visit_at)} {own.task}  {own.id}"
    return keys | {"line": Phase.SCHEDULES, "place": place, "lock": own.id}
