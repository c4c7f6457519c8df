"""How every task is doing, trouble first."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cache, lru_cache

from msgspec import Struct

from cronlatch.aws.settings import Settings
from cronlatch.engine.context import Engine
from cronlatch.model import health, versions, wording
from cronlatch.model.execution import State
from cronlatch.model.health import Assessment, Health
from cronlatch.model.registry import Registry, TaskRecord, Timetable
from cronlatch.model.runs import due_id
from cronlatch.model.status import Pause, RunSummary, TaskStatus
from cronlatch.model.trouble.problems import Problem, TimeFormat, broken_modules, unresolved_count
from cronlatch.schedule.schedules import parse_schedule
from cronlatch.text.relative_times import relative
from cronlatch.text.times import find_zone, format_local
from cronlatch.views.channels import channel_trouble
from cronlatch.views.schedules import which_have_schedules
from cronlatch.views.standing import Standing, read_standings


class TaskSummary(Struct, frozen=True, kw_only=True):
    key: str
    description: str
    kind: str
    owner: str | None
    health: Health
    status: str  # a sentence or two
    status_run: str | None  # the run that they are about, or that was in the way
    problems: list[Problem]
    unresolved: int
    more_unresolved: bool  # the count is "at least"
    schedule: str | None
    schedule_in_words: str
    timezone: str
    pause: Pause | None  # only while it lasts
    pause_version: str
    running: str | None  # a run's id
    last_run: RunSummary | None  # a skip is no run
    last_success_at: datetime | None
    next_due: datetime | None  # a due time, a one-off or a retry
    recent: list[RunSummary]  # newest first


class StackHealth(Struct, frozen=True, kw_only=True):
    stack: str
    stage: str
    version: str | None  # of the deployed cronlatch, once Runner has reported
    now: datetime
    tick_at: datetime | None
    runner_at: datetime | None
    problems: list[Problem]  # of the stack itself, its channels, and modules that will not import


class Overview(Struct, frozen=True, kw_only=True):
    health: StackHealth
    tasks: list[TaskSummary]


def overview(
    engine: Engine,
    *,
    after: str = "",
    most: int | None = None,
    show_time: TimeFormat = format_local,
) -> Overview:
    """Of every task, or of the first so many whose keys come after the given one."""
    now, read_registry = engine.clock.now(), cache(engine.table.registry)
    standings = read_standings(engine, read_registry, now)
    registry = read_registry()
    keys = sorted(key for key in registry.tasks if key > after)[:most]
    undeclared = [key for key in keys if registry.tasks[key].spec.schedule is None]
    scheduled, settings = which_have_schedules(engine, undeclared), engine.settings
    tasks = [
        summarise(registry.tasks[key], standings[key], scheduled.get(key), settings, now, show_time)
        for key in keys
    ]
    order = list(Health)
    tasks.sort(key=lambda task: (order.index(task.health), task.key))
    stack = stack_health(engine, registry, now, show_time)
    # Runs can outlive their task's record, or be stored for a task that was never deployed.
    for key in sorted(standings.keys() - registry.tasks.keys()):
        for problem in health.assess(standings[key].facts, now).problems[:1]:
            stack.problems.append(replace(problem, message=f"{key}: {problem.message}"))
    return Overview(health=stack, tasks=tasks)


def stack_health(
    engine: Engine, registry: Registry, now: datetime, show_time: TimeFormat
) -> StackHealth:
    silences = [f(registry, now, show_time) for f in (health.tick_problem, health.runner_problem)]
    homes = registry.homes if registry.only is None else {}
    channels = registry.deployment.channels if registry.deployment else ()
    dead = [
        Problem("channel_failing", what, "doctor") for what, _ in channel_trouble(engine, channels)
    ]
    return StackHealth(
        stack=engine.settings.stack,
        stage=engine.settings.stage,
        version=registry.deployment.version if registry.deployment else None,
        now=now,
        tick_at=registry.tick.at if registry.tick else None,
        runner_at=registry.deployment.seen_at if registry.deployment else None,
        problems=[*filter(None, silences), *broken_modules(registry.broken, homes), *dead],
    )


def summarise(
    task: TaskRecord,
    standing: Standing,
    has_schedules: bool | None,
    settings: Settings,
    now: datetime,
    show_time: TimeFormat,
) -> TaskSummary:
    """`has_schedules` is about those made at run time, and None if that was not looked up."""
    spec, facts, status = task.spec, standing.facts, standing.facts.status
    found, unresolved = health.assess(facts, now, show_time), facts.unresolved
    sentence, about = _status(standing, found, now, find_zone(spec.timezone), show_time)
    sentences = [sentence, *_circumstances(task, standing, settings.stage, now)]
    return TaskSummary(
        key=spec.key,
        description=spec.description,
        kind=spec.kind,
        owner=spec.owner,
        health=found.health,
        status=wording.joined(sentences) or "No run has ended yet.",
        status_run=about,
        problems=found.problems,
        unresolved=sum(group.count for group in unresolved),
        more_unresolved=any(group.more for group in unresolved),
        schedule=spec.schedule,
        schedule_in_words=_schedule_in_words(task, has_schedules),
        timezone=spec.timezone,
        pause=status.pause if status.is_paused(now) else None,
        pause_version=versions.pause_version(status.pause),
        running=facts.running.id if facts.running and not facts.abandoned else None,
        last_run=next((run for run in status.recent if run.state is not State.SKIPPED), None),
        last_success_at=status.last_success_at,
        next_due=_next_run(task, standing, settings.stack, now),
        recent=list(status.recent),
    )


def coming_due_times(
    task: TaskRecord, status: TaskStatus, now: datetime, count: int
) -> list[datetime]:
    """Those that will run: a pause hides the ones that it would skip."""
    if task.declared is None or task.removed_at:
        return []
    after: datetime | None = now
    if status.pause and status.is_paused(now):
        # A due time at the very end of a pause is not skipped.
        after = status.pause.until and status.pause.until - datetime.resolution
    found: list[datetime] = []
    while after and len(found) < count and (after := _due_after(task.declared, after)):
        found.append(after)
    return found


@lru_cache(maxsize=1024)
def _due_after(timetable: Timetable, moment: datetime) -> datetime | None:
    """Many tasks share a schedule, and a list asks about one moment."""
    return parse_schedule(timetable.schedule, timetable.timezone).after(moment)


def _next_run(task: TaskRecord, standing: Standing, stack: str, now: datetime) -> datetime | None:
    status, retry = standing.facts.status, standing.retry
    waits = retry.not_before if retry and not retry.executing else None
    one_off = (standing.rate and standing.rate.next_turn) or standing.next_one_off
    others = [] if task.removed_at else list(filter(None, (one_off, waits)))
    if status.pause and status.is_paused(now):
        end = status.pause.until
        others = [max(each, end) for each in others] if end else []
    cancelled = {run.id for run in status.recent if run.state is State.CANCELLED}
    coming = coming_due_times(task, status, now, 1 + len(cancelled))
    if cancelled:
        coming = [due for due in coming if due_id(stack, task.spec.key, due) not in cancelled]
    return min([*coming, *others], default=None)


def _status(
    standing: Standing, found: Assessment, now: datetime, zone: tzinfo, show_time: TimeFormat
) -> tuple[str, str | None]:
    """What its runs are doing, and the run to link to."""
    facts = standing.facts
    if found.health is Health.FAILING:
        groups = facts.unresolved
        latest = max((group.latest for group in groups), key=lambda listing: listing.at)
        count = unresolved_count(groups) if sum(g.count for g in groups) > 1 else ""
        late = [problem.message for problem in found.problems if problem.kind != "failing"]
        return wording.joined([count, wording.describe_failure(latest, now), *late]), latest.run
    if found.problems:
        return found.problems[0].message, found.problems[0].run
    if found.health is Health.PAUSED and (retry := facts.retrying):
        error = (
            f"Run {retry.run} has yet to be retried. Its last error: {retry.error or retry.kind}"
        )
        return error.splitlines()[0], retry.run
    if not (found.health is Health.OK or found.health.is_active):
        return "", None
    skip = wording.describe_run(facts.skipped, now) if facts.skipped else ""
    if active := facts.running or standing.retry:
        is_cause = facts.skipped and facts.skipped.blocked_by == active.id
        doing = wording.describe_run(active, now, zone, show_time)
        return wording.joined([doing, skip if is_cause else ""]), active.id
    if facts.skipped:
        return skip, facts.skipped.blocked_by or facts.skipped.id
    return wording.describe_last_run(facts.status, now), None


def _circumstances(
    task: TaskRecord, standing: Standing, stage: str, now: datetime
) -> Iterator[str]:
    facts = standing.facts
    if task.removed_at:
        yield f"Removed from the code {relative(task.removed_at, now)}."
    elif facts.status.pause and facts.status.is_paused(now):
        yield wording.describe_pause(facts.status.pause, now)
    elif standing.rate:
        yield f"Runs are waiting for a rate of {standing.rate.rate}."
    elif task.is_off:
        yield wording.describe_stages(task.spec, stage)


def _schedule_in_words(task: TaskRecord, has_schedules: bool | None) -> str:
    if task.spec.schedule is None:
        words = {True: "Made at run time", False: "On demand", None: "None declared"}
        return words[has_schedules]
    declared = parse_schedule(task.spec.schedule, task.spec.timezone).describe()
    return declared if task.declared or task.removed_at else f"{declared}, but not in this stage"
