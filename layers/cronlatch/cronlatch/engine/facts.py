"""Reading what `model.health.assess` needs to know of some tasks, for the tick and for views."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from cronlatch.aws.table.index_keys import Entry, Phase
from cronlatch.aws.table.indexes import WINDOW
from cronlatch.engine.batches.waiting import since_batch_moved
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.commit import locks_of
from cronlatch.model.execution import State
from cronlatch.model.health import Facts
from cronlatch.model.registry import Lag, Registry, TaskRecord, pauses_of
from cronlatch.model.runs import RunRecord
from cronlatch.model.schedules.record import why_unfit
from cronlatch.model.trouble.lateness import waited
from cronlatch.model.trouble.listings import Category, Group, Listing

T = TypeVar("T")


def gather(
    engine: Engine,
    registry: Registry,
    keys: Collection[str],
    *,
    groups: Iterable[Group],
    unstarted: Iterable[RunRecord],
    queued: Iterable[Entry],
    lags: Mapping[str, Lag],
    now: datetime,
) -> dict[str, Facts]:
    """`queued` are the oldest entries of the locks' queues and of the backlog."""
    groups_of = _by_task(groups := list(groups), lambda group: group.newest.task)
    unstarted = [run for run in unstarted if run.task in keys]
    unstarted_of = _by_task(unstarted, lambda run: run.task)
    queued = [entry for entry in queued if entry.task in keys]
    oldest = _longest_of_each_kind(engine, _old_enough(engine, registry, queued, now))
    waiting = _longest_waiting(
        registry, [*unstarted, *since_batch_moved(engine, registry, oldest)], now
    )
    locks = locks_of(engine, list(waiting.values()))
    slow = _slow_blockers(engine, registry, waiting.values(), now)
    waiting = {
        key: run
        for key, run in waiting.items()
        if run.blocked_by in slow
        or not locks[run.lock].moves_at_its_rate(run.slots, now)
        or locks[run.lock].leaves_no_turn_for(run)
    }
    holders = {
        key: next((each for each in locks[run.lock].holders(now) if each.run != run.id), None)
        for key, run in waiting.items()
    }
    ahead = {
        key: [c.run for c in locks[run.lock].claims if c.series == run.series and c.run != run.id]
        for key, run in waiting.items()
        if run.series
    }
    latest = (summary for key in keys for summary in registry.status(key).recent[:1])
    skips = engine.table.runs(each.id for each in latest if each.state is State.SKIPPED)
    skipped = {run.task: run for run in skips if run.state is State.SKIPPED}
    skipping = _still_skipping(engine, [group for group in groups if group.newest.task in keys])
    unfit = _unfit_schedules(engine, [registry.tasks[key] for key in keys if key in registry.tasks])
    broken = {each.module: each for each in registry.broken}
    return {
        key: Facts(
            task=(task := registry.tasks.get(key)),
            status=registry.status(key),
            groups=groups_of[key],
            broken=broken.get(task.spec.module) if task and not task.removed_at else None,
            lag=lags.get(key),
            unstarted=unstarted_of[key],
            waiting=waiting.get(key),
            holder=holders.get(key),
            ahead=ahead.get(key, ()),
            skipped=skipped.get(key),
            unfit=unfit[key],
            skipping=skipping.get(key),
        )
        for key in keys
    }


def _slow_blockers(
    engine: Engine, registry: Registry, runs: Iterable[RunRecord], now: datetime
) -> set[str]:
    """Those whose attempt, or backoff, has lasted so long that no rate explains the wait."""
    return {
        run.id
        for run in engine.table.runs(run.blocked_by for run in runs if run.blocked_by)
        if run.attempts
        and (run.state is State.RUNNING or run.not_before > now)
        and (spec := registry.spec(run.task))
        and spec.late_after
        and now - run.attempts[-1].started_at >= spec.late_after
    }


def _unfit_schedules(engine: Engine, tasks: list[TaskRecord]) -> defaultdict[str, dict[str, str]]:
    """Of those that the tick has found, the ones that nobody has mended since."""
    specs = {task.spec.key: task.deployed for task in tasks}
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for own in engine.table.schedules(id for task in tasks for id in task.unfit):
        if why := why_unfit(own, specs[own.task]):
            found[own.task][own.key] = why
    return found


def _still_skipping(engine: Engine, groups: Iterable[Group]) -> dict[str, Listing]:
    """A schedule's listing stays until its next due time, but the run in the way may have ended."""
    listings = [x for group in groups for x in group.listings if x.category is Category.SKIPPING]
    unfinished = {run.id for run in engine.table.runs(x.run for x in listings) if not run.ended}
    return {listing.task: listing for listing in listings if listing.run in unfinished}


def _old_enough(
    engine: Engine, registry: Registry, entries: Iterable[Entry], now: datetime
) -> Iterator[Entry]:
    """Only entries that have waited long enough to be late are worth a read."""
    queues: defaultdict[tuple[str, Phase, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        queues[entry.task, entry.phase, entry.queue].append(entry)
    for (key, phase, queue), shown in queues.items():
        task = registry.tasks.get(key)
        if not (task and task.spec.late_after):
            continue
        moment = now - task.spec.late_after
        yield from (old := [entry for entry in shown if entry.since <= moment])
        # Retries and backfills sort first, and may be all that shows. Format 1's have no ticket.
        may_hide = phase is not Phase.QUEUED and sum(e.at <= moment for e in shown) >= WINDOW
        if may_hide and not any(entry.ticket for entry in old):
            yield from engine.indexes.waiting_since(phase, queue, moment)


def _longest_of_each_kind(engine: Engine, entries: Iterable[Entry]) -> list[RunRecord]:
    kinds: defaultdict[object, list[str]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.since, entry.rank)):
        kinds[entry.task, entry.phase is Phase.QUEUED, bool(entry.ticket)].append(entry.run)
    # The first few may have just started, or have been kept waiting by a pause.
    return engine.table.runs(run for old in kinds.values() for run in (*old[:3], old[-1]))


def _longest_waiting(
    registry: Registry, runs: Iterable[RunRecord], now: datetime
) -> dict[str, RunRecord]:
    def wait(run: RunRecord) -> timedelta:
        pauses = pauses_of(registry.tasks.get(run.task), registry.status(run.task).pause)
        return waited(run, pauses, now)

    def is_late(run: RunRecord) -> bool:
        spec = registry.spec(run.task)
        return bool(spec and spec.late_after and wait(run) >= spec.late_after)

    # Caught-up runs begin to wait together, and it is the oldest that knows what is in the way.
    newest_first = sorted(filter(is_late, runs), key=lambda run: run.scheduled_for, reverse=True)
    return {run.task: run for run in sorted(newest_first, key=wait)}


def _by_task(things: Iterable[T], task_of: Callable[[T], str]) -> defaultdict[str, list[T]]:
    found: defaultdict[str, list[T]] = defaultdict(list)
    for thing in things:
        found[task_of(thing)].append(thing)
    return found
