"""What becomes of a run-time schedule's due times.

Each is planned when it has come, so a change to the schedule has no future runs to withdraw. A run
in the backlog has no claim on its lock until it starts, so `overlap` is applied here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from cronlatch.model import transitions
from cronlatch.model.execution import State
from cronlatch.model.planning import MAX_CAUGHT_UP, RECHECK, Planner
from cronlatch.model.registry import fell_in_a_pause, pauses_of
from cronlatch.model.runs import Action, Reason, RunRecord, Trigger
from cronlatch.model.schedules.record import ScheduleRecord
from cronlatch.model.status import Pause
from cronlatch.model.trouble.lateness import waited
from cronlatch.model.trouble.listings import Listing

# With their large arguments and their listings, these are sure to fit in one write.
RUNS_PER_ADVANCE = 15
# Keeps the record small. Only `concurrency=None` and `catch_up="all"` can come near it.
MOST_UNFINISHED = 2 * MAX_CAUGHT_UP


@dataclass
class Advance:
    """One write: the schedule with its cursor moved on, and the runs for what that passes."""

    before: ScheduleRecord
    after: ScheduleRecord
    runs: dict[str, RunRecord] = field(default_factory=dict)
    replaced: dict[str, Action] = field(default_factory=dict)  # to be cancelled first, by id


def with_visit(own: ScheduleRecord, now: datetime) -> ScheduleRecord:
    due = own.next_due
    return replace(own, visit_at=due - RECHECK if due and due - now > RECHECK else due)


def advance(
    planner: Planner,
    earlier: Sequence[RunRecord],
    *,
    pause: Pause | None,
    down_until: datetime | None,
) -> Advance:
    """`earlier` are the runs that the schedule has as unfinished."""
    own, now = planner.own, planner.now
    assert own
    # Waiting for a worker is no outage, so `catch_up` drops only what the stack was down for.
    down_until = now if planner.task.spec.catch_up == "all" else down_until
    outage = down_until and replace(planner, now=min(now, down_until)).finds_outage((), now)
    step = (planner.settle((), now, pause=pause) if outage else None) or planner.ahead(now)
    due = list(step.store[:RUNS_PER_ADVANCE]) if step else []
    passed = [run.through or run.scheduled_for for run in due] or planner.taken
    cursor = max([own.cursor, *passed])

    admission = _Admission(planner, pause, {run.id: run for run in earlier}, Advance(own, own))
    for run in due:
        admission.decide(run)
    result = admission.result
    unfinished = tuple(run.id for run in admission.unfinished_at(cursor))
    result.after = with_visit(replace(result.after, cursor=cursor, unfinished=unfinished), now)
    return result


@dataclass
class _Admission:
    planner: Planner
    pause: Pause | None
    earlier: dict[str, RunRecord]
    result: Advance

    def __post_init__(self) -> None:
        self.spec, self.now = self.planner.task.spec, self.planner.now
        # How many runs it may have at once. On a named lock, `concurrency` is for all schedules.
        self.allowed = 1 if self.spec.lock else self.spec.concurrency or MOST_UNFINISHED

    def unfinished_at(self, due: datetime) -> list[RunRecord]:
        """Planning may be late, and must decide as it would have on time."""
        runs = self.earlier.values()
        return [run for run in runs if run.finished_at is None or run.finished_at > due]

    def decide(self, run: RunRecord) -> None:
        spec, ahead = self.spec, self.unfinished_at(run.scheduled_for)
        if run.ended:
            return self._keep(run)
        run = replace(run, state=State.SCHEDULED, stale_at=None)
        if fell_in_a_pause(run, self.planner.task, self.pause):
            return self._keep(transitions.skipped(run, Reason.PAUSED, now=self.now))
        if len(ahead) >= MOST_UNFINISHED:
            return self._keep(self._passed_over(run, State.MISSED, ahead[0]))
        # The tick ends only the oldest few of a task's held runs each minute.
        ahead = [
            each for each in ahead if not (each.is_held and each.has_expired(run.scheduled_for))
        ]
        if spec.overlap == "replace":
            ahead = [each for each in ahead if not (each.ended or each.cancelling)]
        elif spec.catch_up == "all" and any(each.trigger is Trigger.CATCH_UP for each in ahead):
            run = replace(run, trigger=Trigger.CATCH_UP)

        if run.trigger is Trigger.CATCH_UP or len(ahead) < self.allowed:
            return self._keep(run)
        if spec.overlap == "replace":
            return self._replace(run, ahead[: len(ahead) - self.allowed + 1])
        if spec.overlap == "queue":
            due = run.scheduled_for
            ahead = [each for each in ahead if each.started_at is None or each.started_at > due]
        return self._skip(run, ahead[0]) if ahead else self._keep(run)

    def _keep(self, run: RunRecord, *, in_a_row: bool = False) -> None:
        own = self.result.after
        if not run.ended:
            waited_for = [each.id for each in self.earlier.values() if not each.ended]
            in_order = waited_for and self.allowed == 1
            run = self.earlier[run.id] = replace(run, follows=waited_for[-1] if in_order else None)
        self.result.runs[run.id] = run
        self.result.after = replace(
            own,
            latest=own.latest if run.state is State.SKIPPED else run.id,
            skipped_since=own.skipped_since if in_a_row else None,
            skipping=None,
        )

    def _skip(self, run: RunRecord, blocker: RunRecord) -> None:
        # A long backoff must not keep a frequent job from its work.
        retries = (
            transitions.brought_forward(each, now=self.now) for each in self.earlier.values()
        )
        if sooner := next(filter(None, retries), None):
            self.result.runs[sooner.id] = self.earlier[sooner.id] = sooner
        state = State.MISSED if self._is_starved(blocker, run.scheduled_for) else State.SKIPPED
        self._keep(self._passed_over(run, state, blocker), in_a_row=True)
        self._note_skip(run, Reason.OVERLAP, until_end_of=blocker)

    def _is_starved(self, run: RunRecord, moment: datetime) -> bool:
        """Waiting for a rate is not lateness, but it must not cost due times without a word."""
        limit, pauses = self.spec.late_after, pauses_of(self.planner.task, self.pause)
        return limit is not None and not run.attempts and waited(run, pauses, moment) >= limit

    def _passed_over(self, run: RunRecord, state: State, blocker: RunRecord) -> RunRecord:
        return transitions.ended(run, state, Reason.OVERLAP, now=self.now, blocked_by=blocker.id)

    def _replace(self, run: RunRecord, in_the_way: Sequence[RunRecord]) -> None:
        action = Action(action="replace", at=self.now, note=f"by run {run.id}")
        for each in in_the_way:
            self.earlier[each.id] = transitions.cancelled(each, Reason.REPLACED, action)
            if each.revision:
                self.result.replaced[each.id] = action
            else:
                self.result.runs[each.id] = self.earlier[each.id]
        self._keep(run, in_a_row=True)
        self._note_skip(run, Reason.REPLACED, until_end_of=run)

    def _note_skip(self, run: RunRecord, reason: Reason, *, until_end_of: RunRecord) -> None:
        own = self.result.after
        since, limit = own.skipped_since or run.scheduled_for, self.spec.late_after
        listing = Listing.of_skips(until_end_of, reason, since=since, latest=run.scheduled_for)
        is_late = limit is not None and run.scheduled_for - since >= limit
        self.result.after = replace(own, skipped_since=since, skipping=listing if is_late else None)
