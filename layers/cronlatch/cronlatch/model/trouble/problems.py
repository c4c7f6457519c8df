"""Each thing that can be wrong, in a sentence, with the command to run next."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from typing import Literal

from cronlatch.model.execution import State
from cronlatch.model.locks import Claim
from cronlatch.model.registry import UNFIT_KEPT, LateStart, TaskRecord
from cronlatch.model.runs import Reason, RunRecord
from cronlatch.model.status import Pause
from cronlatch.model.tasks import BrokenModule
from cronlatch.model.trouble.listings import Group, Listing
from cronlatch.text.relative_times import roughly
from cronlatch.text.suggest import quoted

# Alerts and the API write a time so that it can be copied, and the dashboard so that it is short.
TimeFormat = Callable[[datetime, tzinfo], str]

# One cause can trouble every task, and then more names say nothing more.
NAMED = 5

REASONS = {
    Reason.OVERLAP: "the previous run had not finished",
    Reason.LOCK_HELD: "another run held the lock",
    Reason.COOLDOWN: "the task was cooling down",
    Reason.RATE: "its rate allowed no start just then",
    Reason.PAUSED: "the task was paused",
    Reason.OUTAGE: "nothing started it in time",
    Reason.TOO_OLD: "an outage lasted longer than history, so it may have run already",
    Reason.EXPIRED: "it could not start before it expired",
    Reason.UNCLAIMED: "no server ran `cronlatch exec` for it",
    Reason.REPLACED: "a later due time replaced it",
    Reason.REQUESTED: "someone cancelled it",
    Reason.DEADLINE: "its deadline passed",
    Reason.TASK_REMOVED: "its task is no longer deployed",
}
ABANDONED = "Its worker stopped renewing the lease, and the next tick will record a crash."


@dataclass(frozen=True)
class Problem:
    kind: Literal[
        "failing",
        "abandoned",
        "overdue",
        "late",
        "broken_module",
        "broken_schedule",
        "runner_silent",
        "tick_silent",
        "channel_failing",
        "still_paused",
        "schedule_removed",
    ]
    message: str
    command: str  # what to run next, without the leading `cronlatch`
    run: str | None = None
    log_stream: str | None = None
    error_kind: str | None = None


def failing(groups: Iterable[Group]) -> list[Problem]:
    """One for each kind of error, the latest first."""
    by_kind: dict[str, list[Group]] = {}
    for group in sorted(groups, key=lambda group: group.latest.at, reverse=True):
        by_kind.setdefault(group.newest.kind, []).append(group)
    found = []
    for alike in by_kind.values():
        latest, count = alike[0].latest, sum(group.count for group in alike)
        found.append(
            _failure(latest, f"{unresolved_count(alike)} " if count > latest.count else "")
        )
    return found


def unresolved_count(groups: Sequence[Group]) -> str:
    about = "At least " if any(group.more for group in groups) else ""
    return f"{about}{sum(group.count for group in groups):,} runs are unresolved."


def recovered(listing: Listing) -> Problem:
    return _failure(listing, "A later run has succeeded. Before that: ")


def _failure(listing: Listing, lead: str) -> Problem:
    cause = listing.error or (REASONS[listing.reason] if listing.reason else "no cause recorded")
    if listing.count > 1:
        what = f"{listing.count:,} due times were missed"
    else:
        verb = "was missed" if listing.state is State.MISSED else listing.state.replace("_", " ")
        what = f"Run {listing.run} {verb}"
    message, command = f"{lead}{what}{_schedule_of(listing)}: {cause}", f"show {listing.run}"
    return Problem("failing", message, command, listing.run, listing.log_stream, listing.kind)


def _schedule_of(run: Listing | RunRecord) -> str:
    return f" (schedule {quoted(run.schedule.key)})" if run.schedule else ""


def abandoned(run_id: str) -> Problem:
    message = f"Run {run_id} is no longer running. {ABANDONED}"
    return Problem("abandoned", message, f"show {run_id}", run_id)


def overdue(due: str) -> Problem:
    return Problem("overdue", f"A run due at {due} has not started.", "doctor")


def kept_waiting(
    run: RunRecord, waited: timedelta, holder: Claim | None, retry: Listing | None, *, paused: bool
) -> Problem:
    what = f"Run {run.id}{_schedule_of(run)} has waited {roughly(waited)}"
    if paused:
        message = f"{what}, and now waits for the pause to end."
        return Problem("late", message, f"resume {run.task}", run.id)
    if run.is_held and not retry:
        message = f"{what} for run {run.blocked_by} of its schedule to end."
        return Problem("late", message, f"show {run.blocked_by}", run.id)
    if holder and not run.is_held:
        message = f"{what} for the lock {run.lock}, which run {holder.run} of {holder.task} holds."
        return Problem("late", message, f"show {holder.run}", run.id)
    if retry:
        return _behind_retry(f"{what}, as", retry)
    return Problem("late", f"{what} for its turn and a worker.", "doctor", run.id)


def started_late(start: LateStart) -> Problem:
    message = f"Run {start.run} has waited {roughly(start.waited)} for an outage to end."
    return Problem("late", message, f"show {start.run}", start.run)


def skipping(task: str, length: timedelta, blocker: str | None, retry: Listing | None) -> Problem:
    what = f"Due times have been skipped for {roughly(length)}, as"
    if retry:
        return _behind_retry(what, retry)
    cause = f"run {blocker}" if blocker else "an earlier run"
    return Problem("late", f"{what} {cause} has not finished.", f"show {blocker or task}", blocker)


def replacing(task: str, length: timedelta, retry: Listing | None) -> Problem:
    what = f"For {roughly(length)}, each run has been replaced before it could finish."
    if retry:
        return _behind_retry(f"{what} Now", retry)
    return Problem("late", what, f"show {task}")


def schedule_skipping(listing: Listing, retry: Listing | None) -> Problem:
    length = listing.at - listing.due
    if listing.reason is Reason.REPLACED:
        problem = replacing(listing.task, length, retry)
    else:
        problem = skipping(listing.task, length, listing.run, retry)
    assert listing.schedule
    return replace(problem, message=f"Schedule {quoted(listing.schedule.key)}: {problem.message}")


def _behind_retry(lead: str, retry: Listing) -> Problem:
    message = (
        f"{lead} run {retry.run} is being retried. Its last error: {retry.error or retry.kind}"
    )
    return Problem("late", message, f"show {retry.run}", retry.run, retry.log_stream)


def broken_task(module: BrokenModule) -> Problem:
    message = f"Its module {module.module} will not import: {module.error}"
    return Problem("broken_module", message, "check")


def unfit_schedules(task: TaskRecord, unfit: Mapping[str, str]) -> Problem:
    keys = list(map(quoted, unfit))
    count = f"{'At least ' if len(task.unfit) == UNFIT_KEPT else ''}{len(keys)}"
    what = f"Schedule {keys[0]}" if len(keys) == 1 else f"{count} schedules ({some(keys)})"
    message = f"{what} cannot run: {next(iter(unfit.values()))}"
    # The same kind as its runs will fail with, which is then no news.
    kind = "task removed" if task.removed_at else None
    return Problem("broken_schedule", message, f"schedules {task.spec.key}", error_kind=kind)


def broken_modules(modules: Iterable[BrokenModule], homes: dict[str, str]) -> list[Problem]:
    """One for each cause, the widest first. `homes` gives each deployed task's module."""
    by_cause: dict[str, list[str]] = {}
    for each in modules:
        by_cause.setdefault(each.error, []).append(each.module)
    found = []
    for cause, names in sorted(by_cause.items(), key=lambda each: -len(each[1])):
        tasks = sorted(key for key, module in homes.items() if module in names)
        what = f"Module {names[0]}" if len(names) == 1 else f"{len(names)} modules ({some(names)})"
        count = "1 task" if len(tasks) == 1 else f"{len(tasks):,} tasks"
        effect = f", so {count} cannot run ({some(tasks)})" if tasks else ""
        found.append(Problem("broken_module", f"{what} will not import{effect}: {cause}", "check"))
    return found


def still_paused(task: str, pause: Pause, now: datetime) -> Problem:
    note = f": {pause.note}" if pause.note else "."
    by = f" by {pause.by}" if pause.by else ""
    message = f"It has been paused{by} for {roughly(now - pause.since)}, with no end{note}"
    return Problem("still_paused", message, f"resume {task}")


def schedule_removed(task: str, schedule: str) -> Problem:
    message = f'A deploy removed its schedule "{schedule}", so it no longer runs by itself.'
    return Problem("schedule_removed", message, f"show {task}")


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
