"""Making, changing and deleting a run-time schedule."""

from datetime import datetime

from msgspec.structs import replace

from cronlatch.arguments.signature import canonical
from cronlatch.aws.table.keys import schedule_key
from cronlatch.engine.backlog.one_offs import MAX_KEY_LENGTH
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.commit import update_each
from cronlatch.engine.lock.waking import wake_schedules
from cronlatch.engine.retrying import until_written
from cronlatch.engine.schedules.planning import plan_schedules
from cronlatch.engine.triggers import check_is_ours
from cronlatch.errors import Invalid
from cronlatch.model import transitions
from cronlatch.model.execution import ScheduleRequest
from cronlatch.model.records import Deletion
from cronlatch.model.runs import Action
from cronlatch.model.schedules.advancing import with_visit
from cronlatch.model.schedules.record import ScheduleRecord, schedule_id, why_unfit
from cronlatch.model.tasks import TaskSpec
from cronlatch.schedule.schedules import read_schedule
from cronlatch.text.suggest import quoted
from cronlatch.text.times import find_zone


def set_schedule(
    engine: Engine, spec: TaskSpec, key: str, request: ScheduleRequest, *, by: str | None = None
) -> tuple[ScheduleRecord, bool]:
    """The schedule, and whether it is new. Due times until now belong to the old version."""
    wanted = _checked(engine, spec, key, request, by)
    for _ in until_written(engine):
        current, now = engine.table.schedule(spec.key, key), engine.clock.now()
        if current and _terms(current) == _terms(wanted):
            return current, current.generation == wanted.generation
        if current and _had_to_plan(engine, current, now, {spec.key: spec}):
            continue
        if current:
            own = with_visit(_taking_over(wanted, current, now), now)
            write = engine.table.begin(own)
        else:
            mark = engine.table.deletion(schedule_key(wanted.id))
            own = with_visit(_starting_after(wanted, mark), now)
            write = engine.table.begin_creating(own, mark)
        if written := engine.table.apply(write):
            break
    wake_schedules(engine, [own])
    engine.telemetry.info("schedule set", task=spec.key, key=key, schedule=own.schedule, by=by)
    return written.stored(own), current is None


def delete_schedule(
    engine: Engine, task: str, key: str, *, by: str | None = None
) -> ScheduleRecord | None:
    """The schedule that it deleted. Of its runs, only one that is running already goes on."""
    _check_key(key)
    seen, marked = None, False
    for _ in until_written(engine):
        own, now = engine.table.schedule(task, key), engine.clock.now()
        if own is None and (seen or marked):
            return seen  # a write whose reply was lost may have deleted it
        if own is None:
            # A request that timed out may still be on its way to creating it.
            mark = engine.table.deletion(schedule_key(schedule_id(task, key)))
            marked = bool(engine.table.save(mark))
            continue
        if _had_to_plan(engine, seen := own, now, {}):
            continue
        _withdraw_runs(engine, own, Action(action="cancel", at=now, by=by))
        # Whoever has planned another run meanwhile has changed the record, so this fails.
        if engine.table.apply(engine.table.begin().delete_schedule(own)):
            break
    engine.telemetry.info("schedule deleted", task=task, key=key, by=by)
    return seen


def _check_key(key: str) -> None:
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise Invalid(f"Give the schedule a key of 1 to {MAX_KEY_LENGTH} characters.")


def _checked(
    engine: Engine, spec: TaskSpec, key: str, request: ScheduleRequest, by: str | None
) -> ScheduleRecord:
    _check_key(key)
    check_is_ours(spec)
    timezone, now = find_zone(request.timezone or spec.timezone).key, engine.clock.now()
    own = ScheduleRecord(
        task=spec.key,
        key=key,
        generation=engine.new_id()[:8],
        schedule=read_schedule(request.schedule, timezone),
        timezone=timezone,
        args=request.args,
        changed=Action(action="schedule", at=now, by=by),
        cursor=now,
    )
    if problem := why_unfit(own, spec):
        raise Invalid(problem)
    if own.next_due is None:
        raise Invalid(f"{quoted(own.schedule)} is never due again. Check its years.")
    return own


def _had_to_plan(
    engine: Engine, own: ScheduleRecord, now: datetime, declared: dict[str, TaskSpec]
) -> bool:
    """Due times that have come get their records first, or the change would lose them."""
    if is_due := own.is_due(now):
        plan_schedules(engine, [own.id], declared)
    return is_due


def _terms(own: ScheduleRecord) -> tuple[str, str, bytes]:
    return own.schedule, own.timezone, canonical(own.args)


def _starting_after(wanted: ScheduleRecord, mark: Deletion) -> ScheduleRecord:
    """The key's last schedule may have been planned by a faster clock, or since we read ours."""
    return replace(wanted, cursor=max(wanted.cursor, mark.cursor)) if mark.cursor else wanted


def _taking_over(wanted: ScheduleRecord, current: ScheduleRecord, now: datetime) -> ScheduleRecord:
    return replace(
        current,
        schedule=wanted.schedule,
        timezone=wanted.timezone,
        args=wanted.args,
        changed=wanted.changed,
        cursor=max(current.cursor, now),
    )


def _withdraw_runs(engine: Engine, own: ScheduleRecord, action: Action) -> None:
    # Newest first, since the end of each lets the one behind it go.
    runs = engine.table.runs(reversed(own.unfinished))
    update_each(engine, runs, lambda run, _: transitions.unscheduled(run, action))
