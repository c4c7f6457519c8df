"""Acquire: one transaction that takes the lock and moves the run to `running`, or what stops it.

Read `admit`, `_take`, `commit` and `_learn` first. The rest is for runs that cannot start yet.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from cronlatch.aws.table.writes import Written
from cronlatch.engine.context import Engine
from cronlatch.engine.lock.admission import (
    Blocked,
    Proceed,
    Replace,
    Wait,
    admit,
    is_checked_in_write,
    retries_in_the_way,
    start_condition,
)
from cronlatch.engine.lock.commit import commit, locks_of, read_or_presume_lock, update_run
from cronlatch.engine.lock.summing import Summaries
from cronlatch.engine.lock.waking import wake_after, wake_waiters
from cronlatch.engine.retrying import retry_outages, until_written
from cronlatch.errors import NotFound
from cronlatch.model import transitions
from cronlatch.model.execution import State
from cronlatch.model.locks import ClaimState, Lock, claim_state_of
from cronlatch.model.rates import parse_rate
from cronlatch.model.records import Record
from cronlatch.model.registry import fell_in_a_pause
from cronlatch.model.runs import Action, Place, Reason, RunRecord, ScheduleRef, Trigger, as_declared
from cronlatch.model.status import TaskStatus
from cronlatch.model.tasks import TaskSpec
from cronlatch.text.times import END_OF_TIME

# A write that raised may have started the run. Giving up then would cost it an attempt.
RETRY_TIME = timedelta(seconds=10)

ARGS_LOST = "Its arguments expired while the tick was down for a month. Start a new run."


class Claimant(Struct, frozen=True):
    token: str
    place: Place


class Started(Struct, frozen=True):
    run: RunRecord
    lock: Lock


class Waiting(Struct, frozen=True):
    run: RunRecord
    lock: Lock
    until: datetime = END_OF_TIME  # its turn under a rate, if the caller may come back then


class NotMine(Struct, frozen=True):
    """Not for this caller to execute: it is another's, or not due, or ended."""

    run: RunRecord
    lock: Lock


Verdict = Started | Waiting | NotMine | Blocked


def acquire(
    engine: Engine,
    run: RunRecord,
    spec: TaskSpec,
    claimant: Claimant | None,
    *,
    lock: Lock | None = None,
) -> Verdict:
    """The run need not be stored yet. With no claimant, the lock is only reserved for it.

    Blocked is for a request that is refused, and for a retry or a one-off that is paused.
    """
    acquisition = _Acquisition(engine, spec, claimant, run, lock, TaskStatus(task=run.task))
    return retry_outages(engine, acquisition.settle, within=RETRY_TIME)


@dataclass
class _Acquisition:
    """Holds the best knowledge so far. Each write's conditions test it, and correct it."""

    engine: Engine
    spec: TaskSpec
    claimant: Claimant | None
    run: RunRecord
    lock: Lock | None
    status: TaskStatus
    in_doubt: bool = False

    def settle(self) -> Verdict:
        if self.in_doubt:
            self._reread()
        self.in_doubt = True
        for _ in until_written(self.engine):
            if not (self.run.reserved or is_checked_in_write(self.run, self.spec)):
                self.status = self.engine.table.known_status(self.run.task)
            if verdict := self._step(self.engine.clock.now()):
                return verdict
        raise AssertionError("until_written() ends by raising")

    def _step(self, now: datetime) -> Verdict | None:
        self.lock = read_or_presume_lock(self.engine, self.run, self.lock)
        run, lock = self.run, self.lock.under(self.spec, now)

        if self.claimant and run.is_executing_with(self.claimant.token):
            return Started(run, lock)
        # What is stale is left for the tick, which applies `catch_up` to a whole outage at once.
        if run.ended or run.executing or run.not_before > now or run.is_stale(now):
            return NotMine(run, lock)
        if run.is_held or (self.claimant is None and run.revision):
            return NotMine(run, lock)
        if run.stored_args and not run.args:
            return self._pass(transitions.ended(run, State.FAILED, now=now, error=ARGS_LOST), lock)
        if self._fell_in_a_pause():
            return self._pass(transitions.skipped(run, Reason.PAUSED, now=now), lock)
        if lapsed := transitions.lapsed(run, now=now):
            return None if self._finds_a_pause() else self._pass(lapsed, lock)
        if (declared := as_declared(run, self.spec)) != run:
            self._redeclare(declared, lock, now)
            return None

        verdict = admit(run, self.spec, lock, self.status, now)
        if not isinstance(verdict, Proceed) and self._finds_a_pause():
            return None
        match verdict:
            case Proceed() if run.schedule and not run.reserved:
                return self._take_for_schedule(run, run.schedule, lock, now)
            case Proceed():
                return self._take(run, lock, now)
            case Wait(until=until) if run.backlog or claim_state_of(run) is ClaimState.WAITING:
                return Waiting(run, lock, until or END_OF_TIME)
            case Wait(catching_up=True) if run.trigger is Trigger.SCHEDULE:
                return self._wait(replace(transitions.queued(run), trigger=Trigger.CATCH_UP), lock)
            case Wait():
                return self._wait(replace(transitions.queued(run), reserved=False), lock)
            case Replace(previous):
                self._cancel_previous(previous, now)
                return None
            case Blocked() as blocked:
                return self._turn_away(run, lock, blocked, now)

    def _redeclare(self, declared: RunRecord, lock: Lock, now: datetime) -> None:
        """New code runs under the lock and the limit that it names, so a claim moves with it."""
        renamed, has_claim = declared.lock != lock.name, claim_state_of(declared) is not None
        crowded = declared.reserved and len(lock.holders(now)) > declared.slots
        if has_claim and (renamed or crowded):
            declared = transitions.set_aside(declared)
        joined = []
        if renamed and claim_state_of(declared) and not declared.has_no_lock:
            joined = [self.engine.table.lock(declared.lock).reflecting(declared, now)]
        write = self.engine.table.begin(*joined)
        if written := commit(self.engine, [declared], lock if has_claim else None, write):
            wake_waiters(self.engine, written, lock)
            self.run, self.lock = written.stored(declared), None
        else:
            self._learn(written, lock)

    def _take_for_schedule(
        self, run: RunRecord, schedule: ScheduleRef, lock: Lock, now: datetime
    ) -> Verdict | None:
        table = self.engine.table
        if any(action.action == "retry" for action in run.actions) and not schedule.deleted:
            # Its schedule has lost track of it, so a delete has not cancelled it.
            if own := table.schedule_of(run):
                return self._take(run, lock, now, own)
            action = Action(action="cancel", at=now, note=transitions.SCHEDULE_DELETED)
            return self._pass(transitions.cancelled(run, Reason.REQUESTED, action), lock)
        if earlier := self._unfinished_before(run):
            # In one write, so that the earlier run cannot end without knowing of this one.
            held = transitions.held_behind(run, earlier.id)
            return self._pass(held, lock, replace(earlier, holds_back=run.id))
        return self._take(run, lock, now)

    def _unfinished_before(self, run: RunRecord) -> RunRecord | None:
        if run.attempts or not run.follows:
            return None
        table = self.engine.table
        if (earlier := table.run(run.follows)) and not earlier.ended:
            return earlier
        # Unless that one is known to have started in its turn, an older one may be unfinished.
        in_turn = earlier and earlier.follows and earlier.attempts and not earlier.actions
        own = None if in_turn else table.schedule_of(run)
        runs = reversed(table.runs(own.unfinished if own else ()))
        return next((r for r in runs if r.scheduled_for < run.scheduled_for and not r.ended), None)

    def _take(self, run: RunRecord, lock: Lock, now: datetime, *needed: Record) -> Verdict | None:
        write = self.engine.table.begin()
        for record in needed:
            write.check(record)
        # What a slow read brought is too old to rely on.
        checked = is_checked_in_write(run, self.spec) or not self.engine.table.knows(run.task)
        if checked and not run.reserved:
            write.require(start_condition(run, self.spec, self.status, now), self.status)
        # Sent again later, one that does not check could start a run after `pause` has answered.
        write.patient = checked or run.reserved
        if self.claimant is None:
            taken, after = replace(run, reserved=True), lock
        else:
            token, place, fence = self.claimant.token, self.claimant.place, lock.next_fence(now)
            taken = transitions.begun(
                run, self.spec, token=token, fence=fence, place=place, now=now
            )
            after = lock.taken_by(taken, now)
        if self.spec.rate and (taken.reserved or taken.attempts[-1].slices == 1):
            after = after.counting(taken, parse_rate(self.spec.rate), now)
        written = commit(self.engine, [taken], after, write)
        if not written:
            self._learn(written, lock)
            return None
        wake_after(self.engine, written, lock)
        return (Started if self.claimant else NotMine)(written.stored(run), written.stored(lock))

    def _turn_away(
        self, run: RunRecord, lock: Lock, blocked: Blocked, now: datetime
    ) -> Verdict | None:
        if blocked.reason is Reason.OVERLAP:
            skipped = transitions.skipped(run, blocked.reason, blocked.by, now=now)
            return self._pass(skipped, lock, *self._retry_in_its_place(lock, now))
        if run.backlog or not (run.is_due_time or run.state is State.WAITING):
            return blocked
        # Out of the queue while it is paused, or it would hold up the lock's other tasks.
        return Waiting(run, lock) if run.set_aside else self._wait(transitions.set_aside(run), lock)

    def _retry_in_its_place(self, lock: Lock, now: datetime) -> list[RunRecord]:
        """A long backoff must not keep a frequent job from its work."""
        deferred = self.engine.table.runs(retries_in_the_way(self.run, lock, now))
        sooner = (transitions.brought_forward(run, now=now) for run in deferred)
        return [run for run in sooner if run][:1]

    def _finds_a_pause(self) -> bool:
        """Read the pause before a due time waits or ends, since only a start's write checks it."""
        if not (self.run.is_due_time and self.run.untouched):
            return False
        if not is_checked_in_write(self.run, self.spec):
            return False  # it has just been read
        presumed, self.status = self.status, self.engine.table.status(self.run.task)
        return self.status.pause != presumed.pause

    def _fell_in_a_pause(self) -> bool:
        run, latest = self.run, self.status.pause
        before_it = latest and run.is_due_time and run.scheduled_for < latest.since
        return fell_in_a_pause(run, self.engine.table.task(run.task) if before_it else None, latest)

    def _wait(self, waiting: RunRecord, lock: Lock) -> Waiting | None:
        written = self._write(waiting, lock)
        return Waiting(written.stored(waiting), written.stored(lock)) if written else None

    def _cancel_previous(self, previous_ids: tuple[str, ...], now: datetime) -> None:
        action = Action(action="replace", at=now, note=f"by run {self.run.id}")

        for previous in self.engine.table.runs(previous_ids):
            with suppress(NotFound):  # the tick has just folded it into a gap
                update_run(self.engine, previous, lambda run, _: transitions.replaced(run, action))
        self._reread()

    def _pass(self, ended: RunRecord, lock: Lock, *others: RunRecord) -> NotMine | None:
        written = self._write(ended, lock, *others)
        return NotMine(written.stored(ended), lock) if written else None

    def _write(self, changed: RunRecord, lock: Lock, *others: RunRecord) -> Written:
        has_claim = claim_state_of(self.run) or claim_state_of(changed)
        summed = not (changed.ended and changed.backlog)  # many workers may be ending these
        written = commit(
            self.engine, [changed, *others], lock if has_claim else None, summed=summed
        )
        if written:
            if not summed:
                Summaries(self.engine).add(changed, side_by_side=True)
            wake_after(self.engine, written, lock)
        else:
            self._learn(written, lock)
        return written

    def _learn(self, written: Written, lock: Lock) -> None:
        self.run = self._or_withdrawn(written.found(self.run))
        self.lock = written.found_lock(lock)
        self.status = written.found_status(self.status) or self.engine.table.status(self.run.task)
        mine = self.claimant and self.lock.claim_with_token(self.claimant.token)
        if mine and not self.run.executing:
            self._reread()

    def _reread(self) -> None:
        self.run = self._or_withdrawn(self.engine.table.run(self.run.id))
        self.lock = locks_of(self.engine, [self.run])[self.run.lock]

    def _or_withdrawn(self, found: RunRecord | None) -> RunRecord:
        if found or self.run.revision is None:
            return found or self.run
        # The tick deleted it. Writing it again would make a run that nobody planned.
        return replace(self.run, state=State.SKIPPED, reserved=False)
