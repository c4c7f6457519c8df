"""One worker's turns at the runs that it has found in the backlog."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from cronlatch.aws.table.index_keys import Entry, Phase
from cronlatch.aws.table.writes import BATCH_RECORDS
from cronlatch.engine.backlog.queues import (
    LockQueue,
    deep_tasks,
    queues_by_task,
)
from cronlatch.engine.backlog.shares import SOON
from cronlatch.engine.lock.acquire import NotMine, Started, Waiting
from cronlatch.engine.lock.admission import Blocked
from cronlatch.engine.lock.commit import commit_each
from cronlatch.engine.lock.waking import wake_backlog_in_turn
from cronlatch.engine.retrying import until_written
from cronlatch.engine.worker import Worker
from cronlatch.model.execution import State
from cronlatch.model.locks import Lock
from cronlatch.model.records import digest
from cronlatch.model.runs import RunRecord, as_declared
from cronlatch.model.timing import HORIZON
from cronlatch.text.times import END_OF_TIME

TURN = 1.0  # seconds
MOST_WORKERS = 1000
# For a rate. A wake-up comes up to a second early, and clocks differ a little.
LONGEST_SLEEP = timedelta(seconds=1.25)


def is_in_backlog(run: RunRecord) -> bool:
    return run.backlog and not (run.ended or run.executing or run.is_held)


@dataclass
class Turns:
    worker: Worker
    over_at: float
    hinted: dict[str, Entry]
    ignored: set[str] = field(default_factory=set)  # tasks that are paused, or not ours to run
    ended: set[str] = field(default_factory=set)
    look_again_soon: bool = False
    latest: RunRecord | None = None  # that this worker started
    crowded: bool = False  # other workers are at it too
    more_to_share: bool = False
    others_will_come: bool = False
    help_due_at: float | None = None
    # By the digest of a lock that has a rate.
    coming: dict[str, Waiting] = field(default_factory=dict)  # its first run, due a turn shortly
    resting: dict[str, datetime] = field(default_factory=dict)  # until then. A worker is called
    left_to_others: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.engine, self.clock = self.worker.engine, self.worker.engine.clock

    def go_round(self, entries: list[Entry], *, until: datetime = END_OF_TIME) -> bool:
        """Give a turn to each task that has the fewest workers. True if it is worth another.

        From `until` on, it stops as soon as it has done something.
        """
        now = self.clock.now()
        self.coming.clear()
        if entries and all(entry.lock in self.left_to_others for entry in entries):
            self.look_again_soon = False
            return False
        turns = queues_by_task([e for e in entries if e.at <= now and not self._rests(e, now)])
        queues = [queue for own in turns.values() for queue in own]
        unmarked = [entry for queue in queues for entry in queue.unmarked]
        hidden = deep_tasks(unmarked) - self._on_one_lock(unmarked)
        self.more_to_share = bool(hidden) or len(queues) > 1

        # By turns alone, a task whose runs take minutes would end up with every worker.
        workers = self._workers_by_task() if len(turns) > 1 else Counter()
        progress, fewest = False, 0
        for task in sorted(turns, key=lambda task: (workers[task], self.engine.random.random())):
            if progress and workers[task] > fewest:
                break
            progress, fewest = self._take_turn(turns[task], until) or progress, workers[task]
            if self.clock.monotonic() >= self.over_at or (progress and self.clock.now() >= until):
                return True
        if progress or self._await_turn():
            return True
        # The clock that timed the wake-up may be a little ahead of this one.
        if soon := [entry.at for entry in entries if now < entry.at <= now + SOON / 2]:
            self.clock.sleep_until(min(soon))
        return bool(soon)

    def _rests(self, entry: Entry, now: datetime) -> bool:
        return entry.phase is Phase.BACKLOG_WAITING and now < self.resting.get(entry.lock, now)

    def _await_turn(self) -> bool:
        """With nothing else to do, sleep until a rate allows a start. Of the workers who do so,
        those who find the run taken leave, so that a rate keeps only one waiting."""
        mine = [key for key in self.coming if key not in self.left_to_others]
        if not mine:
            return False
        waiting = self.coming[key := min(mine, key=lambda key: self.coming[key].until)]
        self.worker.summaries.flush()
        self.clock.idle_until(waiting.until)
        verdict = self._attempt(waiting.run, waiting.lock, [])
        if isinstance(verdict, NotMine) and verdict.run.attempts != waiting.run.attempts:
            self.left_to_others.add(key)
        return True

    def _workers_by_task(self) -> Counter[str]:
        running = self.engine.indexes.until(Phase.RUNNING, self.clock.now(), most=MOST_WORKERS)
        # Only the backlog has tickets. Scheduled and triggered runs have Runners of their own.
        return Counter(e.task for e in running if e.ticket and e.run not in self.ended)

    def _take_turn(self, queues: list[LockQueue], until: datetime) -> bool:
        if self.crowded:
            first = self.engine.random.randrange(len(queues))
            queues = queues[first:] + queues[:first]
        wanted = {entry.run for queue in queues for entry in (*queue.ready, *queue.unmarked)}
        runs = {run.id: run for run in self.engine.table.runs(sorted(wanted))}
        self.ended |= {run.id for run in runs.values() if run.ended}
        now = self.clock.now()
        runs = {id: run for id, run in runs.items() if is_in_backlog(run) and run.not_before <= now}
        locks = self.engine.table.locks(run.lock for run in runs.values())
        # Another worker has started these since they were read. Asking for their locks would
        # cost a write, and make that worker's Finish try again.
        taken = {c.run for lock in locks.values() for c in lock.live(now) if c.token}
        runs = {id: run for id, run in runs.items() if id not in taken}
        self.look_again_soon |= len(runs) < len(wanted)
        for run_id in wanted - runs.keys():
            self.hinted.pop(run_id, None)

        progress, turn_ends = False, min(self.clock.monotonic() + TURN, self.over_at)
        for queue in queues:
            ready = [runs[entry.run] for entry in queue.ready if entry.run in runs]
            for number, run in enumerate(ready, 1):
                if progress and (self.clock.monotonic() >= turn_ends or self.clock.now() >= until):
                    return True
                match self._attempt(run, locks[run.lock], ready[number:]):
                    case Started(_, lock):
                        locks[run.lock] = lock
                    case NotMine(found, lock):
                        locks[run.lock] = lock
                        if len(queue.ready) == 1 and found.attempts != run.attempts:
                            # This queue has another worker, who will have taken the next ones too.
                            self.crowded = True
                            return True
                    case Waiting(found, lock) as waiting:
                        behind = (
                            runs[run] for run in self._to_mark_waiting(queue, lock) if run in runs
                        )
                        progress |= self._mark_waiting(behind) | self._come_back_for(waiting)
                        # It has moved to another lock's queue, and those behind it may not follow.
                        progress |= found.lock != run.lock
                        break
                    case _:
                        self.ignored.add(run.task)
                        return True
                progress = True
        return progress

    def _attempt(
        self, run: RunRecord, lock: Lock, behind: list[RunRecord]
    ) -> Started | NotMine | Waiting | Blocked | None:
        self.hinted.pop(run.id, None)
        if (spec := self.worker.runnable(run.task)) is None:
            return None
        verdict = self.worker.start(run, spec, lock)
        if isinstance(verdict, Started):
            self.latest = verdict.run
            self.left_to_others.discard(digest(run.lock))
            has_room = verdict.lock.has_room(verdict.run.slots, self.clock.now())
            if has_room and spec.rate and not lock.wanted:
                wake_backlog_in_turn(self.engine, verdict.lock)
            following = behind[0].id if behind and has_room and not spec.rate else None
            if following or self.more_to_share:
                self._wake_another_worker(following)
        verdict = self.worker.execute(verdict, spec)
        if not isinstance(verdict, Blocked) and verdict.run.ended:
            self.ended.add(run.id)
        return verdict

    def _wake_another_worker(self, run_id: str | None) -> None:
        """This run may take minutes. A wake-up that is still on its way covers it."""
        now = self.clock.monotonic()
        if self.help_due_at is None:
            self.engine.wakeups.wake_backlog_after(timedelta(0), run_id)
            self.help_due_at = now
        elif now >= self.help_due_at and (run_id or not self.others_will_come):
            self.engine.wakeups.wake_backlog_after(SOON, run_id)
            self.help_due_at = now + SOON.total_seconds()

    def _on_one_lock(self, entries: Iterable[Entry]) -> set[str]:
        """Their tasks that have one lock, unless the entry is of a schedule with its own."""
        declared = self.worker.known
        return {
            task
            for task, lock in {(entry.task, entry.lock) for entry in entries}
            if (spec := declared.get(task))
            and spec.has_one_lock
            and (spec.lock or lock == digest(task))
        }

    def _to_mark_waiting(self, queue: LockQueue, lock: Lock) -> list[str]:
        """A queue on one lock hides nothing, so spare the writes if it is long or may be moving."""
        spared = deep_tasks(queue.unmarked) & self._on_one_lock(queue.unmarked)
        # A fence is when the lock was taken, in microseconds. Only the backlog has no series.
        if self.clock.now().timestamp() - lock.fence / 1e6 < TURN and any(
            claim.series is None for claim in lock.claims
        ):
            short = self._on_one_lock(queue.unmarked) - spared
            spared |= short
            self.look_again_soon |= bool(short)
        # One transaction's worth, so that a later run is never marked before an earlier one.
        return [entry.run for entry in queue.unmarked if entry.task not in spared][:BATCH_RECORDS]

    def _mark_waiting(self, runs: Iterable[RunRecord]) -> bool:
        """Out of the way of the task's runs on other locks."""
        declared = self.worker.known
        waiting = (
            replace(
                as_declared(run, declared[run.task]) if run.task in declared else run,
                state=State.WAITING,
            )
            for run in runs
            if run.state is State.SCHEDULED and run.id not in self.ended
        )
        return bool(commit_each(self.engine, waiting))

    def _come_back_for(self, waiting: Waiting) -> bool:
        """True if that is worth doing at once."""
        key, until = digest(waiting.lock.name), waiting.until
        if until - self.clock.now() <= LONGEST_SLEEP:
            self.coming[key] = waiting
            return False
        if until < END_OF_TIME:
            self.resting[key] = until - LONGEST_SLEEP
        return self._ask_for(waiting.lock, waiting.run.slots)

    def _ask_for(self, lock: Lock, slots: int) -> bool:
        """Have one worker woken when the lock has room and a turn. True if it has already."""
        for _ in until_written(self.engine):
            now = self.clock.now()
            has_room, wait = lock.has_room(slots, now), (lock.next_turn(now) or now) - now
            if has_room and wait <= LONGEST_SLEEP:
                return True
            if lock.wanted or wait > HORIZON:  # the tick wakes a worker each minute
                break
            if written := self.engine.table.save(replace(lock, wanted=True)):
                if has_room:  # so no release is coming, which would send the wake-up
                    wake_backlog_in_turn(self.engine, lock)
                break
            lock = written.found_lock(lock)
        return False
