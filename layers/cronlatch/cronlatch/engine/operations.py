"""What an operator does to a task or a run. Each is one write, and records who, when and why.

`seen` is the version that they were shown, if they say. With it, an action that is sent twice is
done once, and one that would undo or repeat someone else's raises Changed.
"""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from cronlatch.aws.table.index_keys import Phase
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.commit import update_run
from cronlatch.engine.lookup import find_run, find_task, zone_of
from cronlatch.engine.retrying import until_written
from cronlatch.engine.triggers import check_is_ours
from cronlatch.errors import Conflict, Invalid
from cronlatch.model import transitions, versions, wording
from cronlatch.model.alerts import pause_noted
from cronlatch.model.doctor import DOCTOR_TASK
from cronlatch.model.execution import State
from cronlatch.model.locks import Lock
from cronlatch.model.registry import TaskRecord
from cronlatch.model.runs import Action, Reason, RunRecord
from cronlatch.model.status import PAUSE_WAIT, Pause, TaskStatus
from cronlatch.text.times import format_local

# Any more are left to the tick.
WOKEN_ON_RESUME = 200


def pause(
    engine: Engine,
    task: str,
    *,
    note: str = "",
    by: str | None = None,
    seen: str | None = None,
    until: datetime | None = None,
) -> TaskStatus:
    now = engine.clock.now()
    if until and until <= now:
        end = format_local(until, zone_of(engine, task))
        raise Invalid(f"The pause would end at {end}, which has passed. Give a later time.")

    def paused(status: TaskStatus) -> Pause | None:
        current = status.pause if status.is_paused(now) else None
        wanted = Pause(since=current.since if current else now, until=until, note=note, by=by)
        if seen in (None, versions.pause_version(status.pause)):
            return wanted
        if current and versions.is_same_pause(wanted, current):
            return None
        raise _changed(status, now)

    status = _change_pause(engine, task, paused, now)
    engine.clock.sleep(PAUSE_WAIT)  # until no worker goes by what it read before
    return status


def resume(
    engine: Engine, task: str, *, note: str = "", by: str | None = None, seen: str | None = None
) -> TaskStatus:
    now = engine.clock.now()
    action = Action(action="resume", at=now, note=note, by=by)

    def resumed(status: TaskStatus) -> Pause | None:
        latest = status.pause
        if seen in (None, versions.pause_version(latest)):
            lasts = latest and latest.outlasts(now)
            return replace(latest, until=now, resumed=action) if latest and lasts else None
        if latest and versions.is_repeat(action, latest.resumed):
            return None
        raise _changed(status, now)

    status = _change_pause(engine, task, resumed, now)
    held = engine.indexes.until(Phase.TIMED, now, most=WOKEN_ON_RESUME)
    engine.wakeups.wake({entry.run: now for entry in held if entry.task == task})
    engine.wakeups.wake_backlog()
    return status


def cancel(
    engine: Engine, run_id: str, *, note: str = "", by: str | None = None, seen: str | None = None
) -> RunRecord:
    action = Action(action="cancel", at=engine.clock.now(), note=note, by=by)

    def cancelled(run: RunRecord, _: Lock) -> RunRecord | None:
        if versions.is_done_already(run, action, seen):
            return None
        if run.state is State.CANCELLED or (run.cancelling and not run.ended):
            return None
        if run.ended:
            raise Conflict(f"Run {run.id} has already ended as {run.state}.")
        return transitions.cancelled(run, Reason.REQUESTED, action)

    return update_run(engine, find_run(engine, run_id), cancelled).run


def is_retryable(run: RunRecord) -> bool:
    return _why_not_retry(run) is None


def retry(
    engine: Engine, run_id: str, *, note: str = "", by: str | None = None, seen: str | None = None
) -> RunRecord:
    found, now = find_run(engine, run_id), engine.clock.now()
    action = Action(action="retry", at=now, note=note, by=by)
    if versions.is_done_already(found, action, seen):
        return found
    if reason := _why_not_retry(found):
        raise Conflict(f"Run {found.id} {reason}")
    if not found.unresolved and now - (found.finished_at or now) > engine.settings.history:
        raise Conflict(f"Run {found.id} is older than history. Start a new run.")
    check_is_deployed(found.task, engine.table.task(found.task))
    if found.schedule and not (found.schedule.deleted or engine.table.schedule_of(found)):
        raise Conflict(f"The schedule of run {found.id} was deleted. Start a new run.")

    def reopened(run: RunRecord, _: Lock) -> RunRecord | None:
        # If it has changed, it has been retried, and one request must not add two attempts.
        if versions.is_done_already(run, action, seen) or run.revision != found.revision:
            return None
        return transitions.reopened(run, action)

    return update_run(engine, found, reopened).run


def deployed_task(engine: Engine, key: str) -> TaskRecord:
    check_is_deployed(key, task := find_task(engine, key))
    return task


def check_is_deployed(key: str, task: TaskRecord | None) -> None:
    if task and task.removed_at:
        raise Conflict(f"{key} is no longer deployed. Deploy it again first.")
    if task:
        check_is_ours(task.spec)


def _why_not_retry(run: RunRecord) -> str | None:
    if not run.ended:
        return f"is still {run.state}. Wait for it to end, or cancel it."
    if run.task == DOCTOR_TASK:
        return "was part of a check. To repeat that: cronlatch doctor --live"
    if run.state is State.SUCCEEDED:
        return f"succeeded. To run the task again: cronlatch run {run.task}"
    if run.reason is Reason.TOO_OLD:
        return "is older than history, so it may have run already. Check that, and dismiss this."
    if run.through and run.schedule:
        return f"stands for {run.count:,} due times of a schedule. Run the task, and dismiss this."
    if run.count > 1:
        return f"stands for {run.count:,} due times. To run them: cronlatch backfill {run.task}"
    if run.through:
        return f"stands for a dropped due time. To run it: cronlatch backfill {run.task}"
    if run.external:
        return f"belongs on your servers. There: cronlatch exec {run.task} --now -- COMMAND"
    return None


def _changed(status: TaskStatus, now: datetime) -> versions.Changed:
    if status.pause and status.pause.resumed:
        news = wording.describe_action(status.pause.resumed, now)
    elif status.pause and status.is_paused(now):
        news = wording.describe_pause(status.pause, now)
    else:
        news = "It is not paused now."
    return versions.Changed(f"{status.task} has changed since you looked. {news}")


def _change_pause(
    engine: Engine, task: str, change: Callable[[TaskStatus], Pause | None], now: datetime
) -> TaskStatus:
    status = engine.table.status(task)
    for _ in until_written(engine):
        changed = change(status)
        if changed is None or changed == status.pause:
            break
        write = engine.table.begin()
        write.pause(status, changed)
        if changed.until is None:
            write.put(pause_noted(engine.table.subjects([task]).incidents.get(task), task, now))
        if status.pause and not status.is_paused(now) and (record := engine.table.task(task)):
            write.put(record.remembering(status.pause, now))
        if engine.table.apply(write):
            action = "task resumed" if changed.resumed else "task paused"
            latest = changed.resumed or changed
            engine.telemetry.info(action, task=task, note=latest.note, by=latest.by)
            return replace(status, pause=changed)
        status = engine.table.status(task)
    return status
