"""What is running and what is late, across all tasks, in a few reads."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain

from cronlatch.aws.table.index_keys import Entry, Phase
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.commit import locks_of
from cronlatch.model.execution import State
from cronlatch.model.runs import RunRecord
from cronlatch.text.times import END_OF_TIME

MOST_ENTRIES = 1000
# When one read was full, so many tasks are asked about one by one.
TASKS_ASKED = 50


def running_runs(engine: Engine) -> dict[str, RunRecord]:
    """For each task that is running, its longest-running run."""
    entries = engine.indexes.until(Phase.RUNNING, END_OF_TIME, most=MOST_ENTRIES)
    runs = first_of_each_task(engine, entries)
    return {run.task: run for run in reversed(runs) if run.state is State.RUNNING}


def abandoned(engine: Engine, runs: Iterable[RunRecord], now: datetime) -> set[str]:
    """Ids of those whose lease has ended. Their records say `running` until a tick settles them."""
    executing = [run for run in runs if run.executing]
    locks = locks_of(engine, executing)
    tokens = {
        run.id: token
        for run in executing
        if not locks[run.lock].has_live_lease(token := run.attempts[-1].token, now)
    }
    # Read again, since one that finished a moment ago has no lease either.
    return {run.id for run in engine.table.runs(tokens) if run.is_executing_with(tokens[run.id])}


def unstarted_runs(engine: Engine, now: datetime) -> list[RunRecord]:
    """For each task, the first that are past their time, and neither queued nor of the backlog."""
    found = (engine.indexes.until(p, now, most=MOST_ENTRIES) for p in (Phase.TIMED, Phase.LATER))
    return first_of_each_task(engine, chain.from_iterable(found))


def first_of_each_task(engine: Engine, entries: Iterable[Entry]) -> list[RunRecord]:
    by_task: dict[str, list[str]] = {}
    for entry in entries:
        by_task.setdefault(entry.task, []).append(entry.run)
    # Two of each, in case the index still lists one that has just moved on.
    return engine.table.runs(run_id for ids in by_task.values() for run_id in ids[:2])
