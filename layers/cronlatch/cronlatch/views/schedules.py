"""A task's run-time schedules, by key, and how each is doing."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from itertools import accumulate

from msgspec import Struct

from cronlatch.arguments.signature import canonical
from cronlatch.aws.table.index_keys import Phase
from cronlatch.aws.table.indexes import WINDOW
from cronlatch.aws.wakeups import in_parallel
from cronlatch.engine.context import Engine
from cronlatch.engine.lookup import LONGEST_NAME, find_task
from cronlatch.errors import NotFound
from cronlatch.model.execution import LastSuccess
from cronlatch.model.runs import RunRecord
from cronlatch.model.schedules.record import ScheduleRecord, why_unfit
from cronlatch.model.tasks import TaskSpec
from cronlatch.text.times import END_OF_TIME
from cronlatch.views.activity import TASKS_ASKED

DEFAULT_LIMIT = 50
MAX_LIMIT = 500
MOST_BYTES = 2_000_000  # of arguments. Lambda's response holds 6 MB, with all of it escaped


class ScheduleView(Struct, frozen=True, kw_only=True):
    record: ScheduleRecord
    next_due: datetime | None
    last_run: RunRecord | None  # that was not skipped
    last_success: LastSuccess | None
    problem: str | None  # why its next run would fail


class SchedulePage(Struct, frozen=True):
    schedules: list[ScheduleView]
    next: str | None


def page(
    engine: Engine, task: str, spec: TaskSpec | None, *, prefix: str, cursor: str, limit: int
) -> SchedulePage:
    """`spec` is None unless the task is deployed."""
    positions = engine.indexes.schedules_of(task, prefix=prefix, after=cursor, most=limit + 1)
    at = {position.rpartition(" ")[2]: position for position in positions[:limit]}
    found = [own for own in engine.table.schedules(at) if own.key.startswith(prefix)]
    shown = _within_bytes(found)
    last = at[shown[-1].id] if len(shown) < len(found) else None
    following = last or (positions[limit - 1] if len(positions) > limit else None)
    return SchedulePage(describe(engine, spec, shown), following)


def describe(
    engine: Engine, spec: TaskSpec | None, schedules: Sequence[ScheduleRecord]
) -> list[ScheduleView]:
    runs = {run.id: run for run in engine.table.runs(own.latest for own in schedules if own.latest)}
    successes = engine.table.schedule_successes((own.task, own.ref) for own in schedules)
    return [
        ScheduleView(
            record=own,
            next_due=own.next_due,
            last_run=runs.get(own.latest or ""),
            last_success=successes.get(own.id),
            problem=why_unfit(own, spec),
        )
        for own in schedules
    ]


def has_schedules(engine: Engine, task: str) -> bool:
    is_key = len(task) <= LONGEST_NAME
    return is_key and bool(engine.indexes.schedules_of(task, prefix="", after="", most=1))


def which_have_schedules(engine: Engine, tasks: Collection[str]) -> dict[str, bool]:
    """If some tasks' schedules fill one read, it asks about a few others, and omits the rest."""
    soonest = engine.indexes.until(Phase.SCHEDULES, END_OF_TIME, most=WINDOW) if tasks else []
    found = {entry.task: True for entry in soonest}
    if len(soonest) < WINDOW:
        return dict.fromkeys(tasks, False) | found
    asked = sorted(set(tasks) - found.keys())[:TASKS_ASKED]
    answers = in_parallel(partial(has_schedules, engine), asked, engine.threads)
    return found | dict(zip(asked, answers, strict=True))


def deployed_spec(engine: Engine, task: str) -> TaskSpec | None:
    """Schedules outlive their task, and must still be found then."""
    try:
        return find_task(engine, task).deployed
    except NotFound:
        if has_schedules(engine, task):
            return None
        raise


def _within_bytes(schedules: list[ScheduleRecord]) -> list[ScheduleRecord]:
    sizes = accumulate(len(canonical(own.args)) for own in schedules)
    return [own for own, size in zip(schedules, sizes, strict=True) if size <= MOST_BYTES]
