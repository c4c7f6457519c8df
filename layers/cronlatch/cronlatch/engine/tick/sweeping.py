"""The tick's repairs: whatever a lost message or a dead worker left undone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cronlatch.aws.table.index_keys import Entry, Phase
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.commit import commit_each, locks_of, update_each
from cronlatch.engine.lock.waking import wake_next, wake_runs
from cronlatch.engine.tick.catch_up import trim_caught_up
from cronlatch.model import transitions
from cronlatch.model.execution import State
from cronlatch.model.registry import Registry, fell_in_a_pause
from cronlatch.model.runs import Reason, RunRecord
from cronlatch.model.timing import HORIZON

MOST_ENTRIES = 5000
PROMOTED_AT_ONCE = 750
# Until then its own wake-up is probably on the way.
LATE = timedelta(seconds=5)


@dataclass(frozen=True)
class Sweep:
    engine: Engine
    registry: Registry
    queued: list[Entry] = field(default_factory=list)  # the oldest in queues and in the backlog

    @property
    def subjects(self) -> set[str]:
        """The tasks and incidents that this tick has had reason to read."""
        registry = self.registry
        everything = {*registry.tasks, *registry.statuses, *registry.incidents}
        return everything if registry.only is None else set(registry.only)

    def load(self, tasks: Iterable[str]) -> None:
        if missing := sorted({task for task in tasks if not self.registry.covers(task)}):
            self.registry.add(self.engine.table.subjects(missing))

    def read(self, phase: Phase, until: datetime) -> list[RunRecord]:
        entries = self.engine.indexes.until(phase, until, most=MOST_ENTRIES)
        return self._unfinished(entry.run for entry in entries)

    def late_runs(self) -> list[RunRecord]:
        """Those whose time has come, and that nothing has started or put in a queue."""
        until = self.engine.clock.now() - LATE
        phases = (Phase.TIMED, Phase.LATER, Phase.EXTERNAL)
        runs = {run.id: run for phase in phases for run in self.read(phase, until)}
        late = [
            run
            for run in runs.values()
            if run.not_before <= until
            and not (run.executing or run.backlog or run.state is State.WAITING)
        ]
        self.load(run.task for run in late)
        return late

    def wake_again(self, late: Sequence[RunRecord]) -> list[RunRecord]:
        """Returns those that it woke."""
        now = self.engine.clock.now()
        woken = [
            run
            for run in self.end_lapsed(late)
            if not (run.external or run.is_stale(now))
            and (
                (run.is_due_time and run.untouched)
                or run.reserved
                or not self.registry.status(run.task).is_paused(now)
            )
        ]
        wake_runs(self.engine, woken)
        return woken

    def move_queues(self) -> None:
        self.queued.extend(entries := self.engine.indexes.oldest(Phase.QUEUED))
        queued = self.end_lapsed(self._unfinished(entry.run for entry in entries))
        self._let_go([run for run in queued if run.is_held])
        for lock in locks_of(self.engine, [run for run in queued if not run.is_held]).values():
            lock = trim_caught_up(self.engine, lock)
            if lock.turn and (spec := self.registry.spec(lock.turn.set_by[0])):
                lock = lock.under(spec, self.engine.clock.now())
            wake_next(self.engine, lock)

    def promote(self, phase: Phase, give_up: float) -> None:
        """Writing a run again files it under the phase that it now belongs to."""
        clock = self.engine.clock
        entries = self.engine.indexes.until(phase, clock.now() + HORIZON, most=4 * MOST_ENTRIES)
        for start in range(0, len(entries), PROMOTED_AT_ONCE):
            runs = self._unfinished(e.run for e in entries[start : start + PROMOTED_AT_ONCE])
            unstarted = (run for run in runs if run.state is State.SCHEDULED)
            wake_runs(self.engine, commit_each(self.engine, unstarted))
            if clock.monotonic() > give_up:
                return

    def end_lapsed(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        """End those that will never start, and return the rest."""
        self.load(run.task for run in runs)
        lapsed = {run.id: run for run in runs if self._ending(run)}
        update_each(self.engine, lapsed.values(), lambda run, _: self._ending(run))
        return [run for run in runs if run.id not in lapsed]

    def _let_go(self, held: Sequence[RunRecord]) -> None:
        """The end of a run frees the one behind it, but a restored table may hold half of that."""
        ahead = {run.blocked_by for run in held if run.blocked_by}
        ended = ahead - {run.id for run in self._unfinished(sorted(ahead))}
        freed = filter(None, (transitions.let_go(run, ended) for run in held))
        wake_runs(self.engine, commit_each(self.engine, freed))

    def _ending(self, run: RunRecord) -> RunRecord | None:
        now = self.engine.clock.now()
        if run.ended or run.executing or run.not_before > now:
            return None
        if self.registry.is_retired(run.task, created_at=run.created_at, now=now):
            return transitions.retired(run, now=now)
        if run.is_stale(now):
            return None  # planning deals with it
        ending = transitions.lapsed(run, now=now)
        task, pause = self.registry.tasks.get(run.task), self.registry.status(run.task).pause
        if ending and fell_in_a_pause(run, task, pause):
            return transitions.skipped(run, Reason.PAUSED, now=now)
        return ending

    def _unfinished(self, run_ids: Iterable[str]) -> list[RunRecord]:
        return [run for run in self.engine.table.runs(run_ids) if not run.ended]
