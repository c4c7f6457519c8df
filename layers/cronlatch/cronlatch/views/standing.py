"""The facts of each task's health, as they are at this moment."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from operator import call
from typing import Any

from cronlatch.aws.table.index_keys import Entry, Phase
from cronlatch.aws.table.keys import stamp
from cronlatch.aws.table.trouble import read_groups
from cronlatch.aws.wakeups import in_parallel
from cronlatch.engine.backlog.queues import read_oldest
from cronlatch.engine.context import Engine
from cronlatch.engine.facts import gather
from cronlatch.engine.lock.commit import locks_of
from cronlatch.model.execution import State
from cronlatch.model.health import Facts
from cronlatch.model.registry import Registry
from cronlatch.model.runs import RunRecord, lock_name
from cronlatch.model.tasks import TaskSpec
from cronlatch.model.trouble.lateness import ready_at
from cronlatch.text.times import END_OF_TIME
from cronlatch.views import activity

# From each partition. A count beyond that is shown as "at least".
LISTINGS_READ = 250


@dataclasses.dataclass(frozen=True)
class RateWait:
    """The task's oldest waiting run waits for a rate, which may be another task's on its lock."""

    rate: str
    next_turn: datetime | None  # unless the task has other locks, whose turns may come sooner


@dataclasses.dataclass(frozen=True)
class Standing:
    facts: Facts
    retry: RunRecord | None  # the run behind `facts.retrying`
    next_one_off: datetime | None
    rate: RateWait | None


def read_standings(
    engine: Engine, read_registry: Callable[[], Registry], now: datetime, *, only: str | None = None
) -> dict[str, Standing]:
    """Of the registry's tasks, and of forgotten ones that have left unresolved runs."""
    reads: list[Callable[[], Any]] = [
        lambda: read_groups(engine.table, task=only, most=LISTINGS_READ),
        lambda: read_oldest(engine),
        lambda: engine.indexes.oldest(Phase.QUEUED),
        lambda: engine.indexes.until(Phase.BACKLOG_LATER, END_OF_TIME, most=activity.MOST_ENTRIES),
        lambda: activity.unstarted_runs(engine, now),
        lambda: activity.running_runs(engine),
    ]

    def read_indexes() -> list[Any]:
        engine.table.shards.read()  # or each of the reads would
        return in_parallel(call, reads, engine.threads)

    both: list[Callable[[], Any]] = [read_registry, read_indexes]
    registry, answers = in_parallel(call, both, engine.threads)
    groups, backlog, queued, later, unstarted, executing = answers
    unstarted += activity.first_of_each_task(engine, (entry for entry in later if entry.at <= now))
    keys = {*registry.tasks, *(group.newest.task for group in groups)}
    found = gather(
        engine,
        registry,
        keys,
        groups=groups,
        unstarted=unstarted,
        queued=[*queued, *backlog],
        lags=registry.tick.backlogs if registry.tick else {},
        now=now,
    )
    running = {key: run for key, run in executing.items() if key in keys}
    abandoned = activity.abandoned(engine, running.values(), now)
    pending = (listing.run for facts in found.values() if (listing := facts.retrying))
    retries = {run.task: run for run in engine.table.runs(pending) if not run.ended}
    firsts = _first_unstarted(engine, [*backlog, *later], keys)
    one_offs = {key: ready_at(run) for key, run in firsts.items()}
    rated = {key: task.spec for key, task in registry.tasks.items() if task.spec.rate}
    rates = _rate_waits(engine, rated, firsts | _first_unstarted(engine, queued, rated), now)
    if len(later) == activity.MOST_ENTRIES:
        one_offs |= _next_beyond(engine, registry, later[-1].at, known=one_offs)
    return {
        key: Standing(
            dataclasses.replace(
                facts,
                running=running.get(key),
                abandoned=key in running and running[key].id in abandoned,
            ),
            retries.get(key),
            one_offs.get(key),
            rates.get(key),
        )
        for key, facts in found.items()
    }


def _next_beyond(
    engine: Engine, registry: Registry, moment: datetime, *, known: Collection[str]
) -> dict[str, datetime]:
    """Other tasks' one-offs filled what was read, so ask task by task, the unscheduled first."""
    unknown = sorted(
        (task.declared is not None, key) for key, task in registry.tasks.items() if key not in known
    )

    def first(task: str) -> list[str]:
        return engine.indexes.history(
            task,
            state=State.SCHEDULED,
            since=stamp(moment),
            before=stamp(END_OF_TIME),
            oldest_first=True,
            most=1,
        )

    found = in_parallel(first, [key for _, key in unknown[: activity.TASKS_ASKED]], engine.threads)
    runs = engine.table.runs(position.split()[1] for each in found for position in each)
    return {run.task: run.not_before for run in runs if run.state is State.SCHEDULED}


def _first_unstarted(
    engine: Engine, entries: Iterable[Entry], keys: Collection[str]
) -> dict[str, RunRecord]:
    wanted = sorted((e for e in entries if e.task in keys), key=lambda entry: entry.rank)
    runs = activity.first_of_each_task(engine, wanted)
    unstarted = (r for r in runs if r.state in (State.SCHEDULED, State.WAITING) and not r.is_held)
    latest_first = sorted(unstarted, key=lambda run: run.not_before, reverse=True)
    return {run.task: run for run in latest_first}


def _rate_waits(
    engine: Engine, specs: Mapping[str, TaskSpec], runs: Mapping[str, RunRecord], now: datetime
) -> dict[str, RateWait]:
    due = [run for key, run in runs.items() if key in specs and run.not_before <= now]
    locks, found = locks_of(engine, due), {}
    for run in due:
        lock = locks[run.lock].under(spec := specs[run.task], now)
        if lock.turn and (turn := lock.next_turn(now, run.id)):
            is_only = spec.has_one_lock and run.lock == lock_name(spec, "", {})
            found[run.task] = RateWait(lock.turn.set_by[1], turn if is_only else None)
    return found
