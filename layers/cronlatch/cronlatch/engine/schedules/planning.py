"""Planning many run-time schedules at once. Each write moves the cursors of the runs it stores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cronlatch.aws.table.writes import batches
from cronlatch.aws.wakeups import in_parallel
from cronlatch.engine.context import Engine
from cronlatch.engine.late_starts import note_late_starts
from cronlatch.engine.lock.commit import commit, update_each
from cronlatch.engine.lock.summing import Summaries
from cronlatch.engine.lock.waking import wake_runs, wake_schedules
from cronlatch.model import transitions
from cronlatch.model.health import down_until
from cronlatch.model.planning import Planner
from cronlatch.model.registry import Registry, TaskRecord
from cronlatch.model.runs import RunRecord, Trigger
from cronlatch.model.schedules.advancing import Advance, advance
from cronlatch.model.schedules.record import ScheduleRecord
from cronlatch.model.tasks import TaskSpec

# Lost races included. A schedule that is still behind stays due, and is found again.
MOST_ROUNDS = 12


def plan_schedules(engine: Engine, ids: Iterable[str], declared: Mapping[str, TaskSpec]) -> int:
    """Returns how many were due. `declared` are tasks that may be newer than the table's."""
    # Before the reads, or a due time could be judged by a pause that had ended before it.
    now = engine.clock.now()
    if not (due := _due(engine, ids, now)):
        return 0
    registry = engine.table.registry_of(*sorted({own.task for own in due}))
    planning, found = _Planning(engine, registry, declared, now), len(due)
    try:
        for _ in range(MOST_ROUNDS):
            if not (due := _due(engine, planning.advance_each(due), now)):
                break
    finally:
        wake_runs(engine, planning.runs)
        wake_schedules(engine, planning.schedules.values())
    for run in {run.task: run for run in planning.runs if run.ended}.values():
        Summaries(engine).add(run, side_by_side=True)
    note_late_starts(engine, registry, (r for r in planning.runs if r.trigger is Trigger.CATCH_UP))
    return found


def _due(engine: Engine, ids: Iterable[str], now: datetime) -> list[ScheduleRecord]:
    found = engine.table.schedules(ids)
    return [own for own in found if own.is_due(now) or (own.visit_at and own.visit_at <= now)]


@dataclass
class _Planning:
    engine: Engine
    registry: Registry
    declared: Mapping[str, TaskSpec]
    now: datetime
    runs: list[RunRecord] = field(default_factory=list)  # those that it has stored
    schedules: dict[str, ScheduleRecord] = field(default_factory=dict)
    # Due times past a cursor that have runs. A restored table may hold part of a transaction.
    taken: defaultdict[str, set[datetime]] = field(default_factory=lambda: defaultdict(set))

    def advance_each(self, schedules: Sequence[ScheduleRecord]) -> list[str]:
        """Returns the schedules that may need more."""
        engine = self.engine
        wanted = (run_id for own in schedules for run_id in own.unfinished)
        earlier = {run.id: run for run in engine.table.runs(wanted)}
        advances = [self._advance(own, earlier) for own in schedules]
        self._cancel_replaced(advances, earlier)
        writes = list(batches(advances, lambda each: [each.after, *each.runs.values()]))
        return [id for ids in in_parallel(self._write, writes, engine.threads) for id in ids]

    def _advance(self, own: ScheduleRecord, earlier: Mapping[str, RunRecord]) -> Advance:
        registry, now = self.registry, self.now
        task = registry.tasks.get(own.task)
        # If no worker can run the task, its runs are stored all the same, and reported.
        spec = self.declared.get(own.task) or registry.spec(own.task)
        spec = spec if spec and not spec.external else TaskSpec(key=own.task, module="")
        planner = Planner(
            stack=self.engine.settings.stack,
            task=TaskRecord(
                spec=spec,
                declared=None,
                declared_at=own.changed.at,
                cursor=own.cursor,
                earlier_pauses=task.earlier_pauses if task else (),
            ),
            schedule=own.times,
            own=own,
            taken=self.taken[own.id],
            now=now,
        )
        return advance(
            planner,
            [earlier[run_id] for run_id in own.unfinished if run_id in earlier],
            pause=registry.status(own.task).pause,
            down_until=down_until(registry, now),
        )

    def _cancel_replaced(
        self, advances: Sequence[Advance], earlier: Mapping[str, RunRecord]
    ) -> None:
        actions = {run_id: action for each in advances for run_id, action in each.replaced.items()}
        # Newest first, since the end of each lets the one behind it go.
        update_each(
            self.engine,
            (earlier[run_id] for run_id in reversed(actions)),
            lambda run, _: transitions.replaced(run, actions[run.id]),
        )

    def _write(self, advances: list[Advance]) -> list[str]:
        write = self.engine.table.begin()
        for each in advances:
            write.put_schedule(each.after, listed=each.before.skipping)
        runs = [run for each in advances for run in each.runs.values()]
        if written := commit(self.engine, runs, write=write, summed=False):
            self.runs += map(written.stored, runs)
            self.schedules |= {each.after.id: each.after for each in advances}
            return [each.after.id for each in advances if each.after.is_due(self.now)]
        for each in advances:
            stale = (r for r in each.runs.values() if r.revision is None and written.was_stale(r))
            self.taken[each.after.id] |= {run.scheduled_for for run in stale}
        return [each.after.id for each in advances]
