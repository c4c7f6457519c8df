"""How a run moves from one state to the next."""

from collections.abc import Container
from datetime import datetime, timedelta

from msgspec.structs import replace

from cronlatch.model.doctor import DOCTOR_TASK
from cronlatch.model.execution import Outcome, State
from cronlatch.model.records import stable_fraction
from cronlatch.model.runs import TO_BE_LISTED, TROUBLE, Action, Attempt, Place, Reason, RunRecord
from cronlatch.model.tasks import TaskSpec

ATTEMPTS_KEPT = 20
ACTIONS_KEPT = 10
LONGEST_BACKOFF = timedelta(hours=1)
LONGEST_RETRY_AFTER = timedelta(days=1)

SCHEDULE_DELETED = "its schedule was deleted"
PAST_DEADLINE = "The run was not done by its deadline. Raise the task's `deadline`."


def begun(
    run: RunRecord, spec: TaskSpec, *, token: str, fence: int, place: Place, now: datetime
) -> RunRecord:
    """A new attempt, or the next slice of the open one."""
    if run.attempts and run.attempts[-1].state is State.RUNNING:
        *earlier, attempt = run.attempts
        attempt = replace(attempt, token=token, fence=fence, place=place, slices=attempt.slices + 1)
    else:
        earlier = list(run.attempts[1 - ATTEMPTS_KEPT :])
        number = earlier[-1].number + 1 if earlier else 1
        attempt = Attempt(number=number, token=token, fence=fence, place=place, started_at=now)
    return replace(
        run,
        state=State.RUNNING,
        reserved=False,
        set_aside=False,
        earliest_retry=None,
        attempts=(*earlier, attempt),
        started_at=run.started_at or now,
        not_before=now,
        deadline_at=run.deadline_at if run.sliced else now + spec.deadline,
        retries=0 if spec.external else spec.retries,
        backoff=spec.backoff,
        lease=spec.lease,
    )


def finished(run: RunRecord, outcome: Outcome, *, now: datetime) -> RunRecord:
    """The run after its attempt: ended, due for a retry, or between slices."""
    if outcome.state is State.SUCCEEDED:
        run = replace(_closed(run, outcome, now), result=outcome.result, checkpoint=None)
        return ended(run, State.SUCCEEDED, now=now)
    if outcome.state is State.RUNNING:
        run = replace(run, checkpoint=outcome.checkpoint, sliced=True)
        run = _with_attempt(run, replace(run.attempts[-1], output=outcome.output))
    else:
        run = _closed(run, outcome, now)

    if run.cancelling or outcome.state is State.CANCELLED:
        return ended(run, State.CANCELLED, run.cancelling, now=now)
    if is_past_deadline(run, now):
        return out_of_time(run, now=now)
    if outcome.state is State.RUNNING:
        return replace(run, reserved=True, not_before=now)
    unscheduled = run.schedule is not None and run.schedule.deleted
    if outcome.may_retry and run.retries_used < run.retries and not unscheduled:
        asked = min(outcome.retry_after or timedelta(0), LONGEST_RETRY_AFTER)
        return replace(
            run,
            state=State.SCHEDULED,
            retries_used=run.retries_used + 1,
            not_before=now + max(_backoff(run), asked),
            earliest_retry=now + asked,
            listed_at=run.listed_at or TO_BE_LISTED,
        )
    return ended(run, outcome.state, now=now)


def brought_forward(run: RunRecord, *, now: datetime) -> RunRecord | None:
    """None unless it is waiting out a backoff, and no `Retry-After` forbids an attempt now."""
    allowed = run.earliest_retry is not None and run.earliest_retry <= now < run.not_before
    return replace(run, not_before=now) if allowed and run.state is State.SCHEDULED else None


def held_behind(run: RunRecord, earlier_id: str) -> RunRecord:
    return replace(run, state=State.WAITING, blocked_by=earlier_id)


def let_go(run: RunRecord, ended_ids: Container[str]) -> RunRecord | None:
    """Back in the backlog. None unless it is held behind one of these."""
    is_free = run.is_held and run.blocked_by in ended_ids
    return replace(run, state=State.SCHEDULED, blocked_by=None) if is_free else None


def queued(run: RunRecord) -> RunRecord:
    return replace(run, state=State.WAITING, set_aside=False)


def set_aside(run: RunRecord) -> RunRecord:
    """In nobody's way until it is woken again. The server of an external run keeps asking."""
    state = State.WAITING if run.external else State.SCHEDULED
    return replace(run, state=state, reserved=False, set_aside=not run.backlog)


def ended(
    run: RunRecord,
    state: State,
    reason: Reason | None = None,
    *,
    now: datetime,
    blocked_by: str | None = None,
    error: str | None = None,
) -> RunRecord:
    """Every way of ending a run comes through here, so none leaves a reservation behind."""
    if run.attempts and (attempt := run.attempts[-1]).state is State.RUNNING:
        run = _with_attempt(run, replace(attempt, state=state, error=error, finished_at=now))
    # To cancel a retry is to dismiss the run. One that is only skipped or replaced is still owed.
    settled = state is State.SUCCEEDED or (
        state is State.CANCELLED and reason is not Reason.REPLACED
    )
    is_trouble = state in TROUBLE and run.task != DOCTOR_TASK  # `doctor` has reported it
    return replace(
        run,
        state=state,
        reason=reason,
        blocked_by=blocked_by,
        error=error or run.error,
        finished_at=now,
        reserved=False,
        set_aside=False,
        unresolved=is_trouble or (run.unresolved and not settled),
    )


def resolved(run: RunRecord, action: Action) -> RunRecord:
    return replace(noted(run, action), unresolved=False)


def is_past_deadline(run: RunRecord, now: datetime) -> bool:
    return run.sliced and run.deadline_at is not None and now >= run.deadline_at


def out_of_time(run: RunRecord, *, now: datetime) -> RunRecord:
    return ended(run, State.TIMED_OUT, Reason.DEADLINE, now=now, error=PAST_DEADLINE)


def lapsed(run: RunRecord, *, now: datetime) -> RunRecord | None:
    """The end of a run that is not executing, if it is too late for it to start."""
    if run.has_expired(now):
        reason = Reason.UNCLAIMED if run.external else Reason.EXPIRED
        return ended(run, State.MISSED, reason, now=now)
    return out_of_time(run, now=now) if is_past_deadline(run, now) else None


def skipped(run: RunRecord, reason: Reason, by: str | None = None, *, now: datetime) -> RunRecord:
    return ended(run, State.SKIPPED, reason, now=now, blocked_by=by)


def retired(run: RunRecord, *, now: datetime) -> RunRecord:
    """Removing a task is meant to stop its schedule. Other work that it strands is a failure."""
    if run.is_due_time and not run.schedule:
        return skipped(run, Reason.TASK_REMOVED, now=now)
    error = f"The task {run.task} is no longer deployed. Deploy it again, then retry this run."
    error += " Or delete its schedule." if run.schedule else ""
    return ended(run, State.FAILED, Reason.TASK_REMOVED, now=now, error=error)


def cancelled(run: RunRecord, reason: Reason, action: Action) -> RunRecord:
    """An executing run is only asked to stop: its supervisor ends it, once the task is dead."""
    run = noted(run, action)
    if run.executing:
        return replace(run, cancelling=reason)
    return ended(run, State.CANCELLED, reason, now=action.at)


def replaced(run: RunRecord, action: Action) -> RunRecord | None:
    return None if run.ended else cancelled(run, Reason.REPLACED, action)


def unscheduled(run: RunRecord, action: Action) -> RunRecord | None:
    """Its schedule is deleted. An attempt that has begun goes on, but is not retried."""
    if run.ended or run.schedule is None or run.schedule.deleted:
        return None
    if run.state is State.RUNNING:
        return replace(run, schedule=replace(run.schedule, deleted=True))
    return cancelled(run, Reason.REQUESTED, replace(action, note=SCHEDULE_DELETED))


def reopened(run: RunRecord, action: Action) -> RunRecord:
    """An ended run, due for another attempt. In the backlog, since these come by the thousand."""
    return replace(
        noted(run, action),
        state=State.SCHEDULED,
        backlog=True,
        not_before=run.scheduled_for,
        earliest_retry=None,
        expires_at=None,
        stale_at=None,
        sliced=False,
        cancelling=None,
        finished_at=None,
        reason=None,
        blocked_by=None,
    )


def noted(run: RunRecord, action: Action) -> RunRecord:
    return replace(run, actions=(*run.actions, action)[-ACTIONS_KEPT:])


def _closed(run: RunRecord, outcome: Outcome, now: datetime) -> RunRecord:
    attempt = replace(
        run.attempts[-1],
        state=outcome.state,
        finished_at=now,
        error=outcome.error,
        traceback=outcome.traceback,
        output=outcome.output,
    )
    return replace(_with_attempt(run, attempt), error=outcome.error)


def _with_attempt(run: RunRecord, attempt: Attempt) -> RunRecord:
    return replace(run, attempts=(*run.attempts[:-1], attempt))


def _backoff(run: RunRecord) -> timedelta:
    cap = max(LONGEST_BACKOFF, run.backoff)
    doubled = min(run.backoff.total_seconds() * 2.0**run.retries_used, cap.total_seconds())
    return timedelta(seconds=doubled * (1 + stable_fraction(run.id, run.retries_used) / 4))
