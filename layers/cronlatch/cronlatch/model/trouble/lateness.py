"""How long a run has been kept waiting, and how long a task's due times have been skipped."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from cronlatch.model.execution import State
from cronlatch.model.runs import RunRecord, Trigger
from cronlatch.model.status import Span, TaskStatus
from cronlatch.model.timing import OVERDUE


def waited(run: RunRecord, pauses: Iterable[Span], now: datetime) -> timedelta:
    """For a lock or a worker. `not_before` has left out jitter and backoff."""
    since = None if run.ended or run.executing else waiting_since(run)
    return _unpaused(since, now, pauses) if since else timedelta(0)


def waiting_since(run: RunRecord) -> datetime | None:
    """None for a backfill, which is never late."""
    return None if run.is_backfill else ready_at(run)


def ready_at(run: RunRecord) -> datetime:
    """A retry, a backfill or a backdated one-off is ready later than the time that it is for."""
    # A run-time schedule's due time is planned by a worker, so it waits for one before that too.
    stored_at = run.not_before if run.schedule else run.created_at
    return max(run.not_before, stored_at, *(action.at for action in run.actions))


def held_up(
    run: RunRecord, jitter: timedelta | None, pauses: Iterable[Span], now: datetime
) -> timedelta:
    """By an outage. Catching up gives a run a new `not_before`, so that is no guide."""
    if run.trigger is Trigger.CATCH_UP and run.is_due_time and not run.ended:
        return _unpaused(run.scheduled_for + (jitter or timedelta(0)), now, pauses)
    return waited(run, pauses, now)


def skipped_for(status: TaskStatus, pauses: Iterable[Span]) -> timedelta:
    """From the first skipped or replaced run in a row to the latest."""
    if status.skipped_since is None or status.skipped_through is None:
        return timedelta(0)
    return _unpaused(status.skipped_since, status.skipped_through, pauses)


def should_have_started(run: RunRecord) -> datetime | None:
    """When, if it is in no queue, so that only a fault of the stack can have kept it."""
    if run.ended or run.executing or run.external or run.state is State.WAITING:
        return None
    # Catching up gives a run a new start time, which must not hide how late it is.
    caught_up = run.trigger is Trigger.CATCH_UP and run.is_due_time
    return run.scheduled_for if caught_up else run.not_before


def is_overdue(due: datetime, status: TaskStatus, now: datetime) -> bool:
    """Time spent paused does not count."""
    return now - due > OVERDUE and not status.is_paused(now - OVERDUE)


def _unpaused(since: datetime, until: datetime, pauses: Iterable[Span]) -> timedelta:
    overlaps = (min(until, span.until) - max(since, span.since) for span in pauses)
    paused = sum((each for each in overlaps if each > timedelta(0)), timedelta(0))
    return max(until - since - paused, timedelta(0))
