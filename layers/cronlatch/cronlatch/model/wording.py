"""Runs and tasks in a sentence, the same on the dashboard and in the terminal."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from cronlatch.errors import Invalid
from cronlatch.model.execution import State
from cronlatch.model.runs import TROUBLE, Action, Reason, RunRecord
from cronlatch.model.status import Pause, TaskStatus
from cronlatch.model.tasks import LOCAL_STAGE, TaskSpec
from cronlatch.model.trouble.listings import Listing
from cronlatch.model.trouble.problems import REASONS, TimeFormat
from cronlatch.text.relative_times import relative, roughly
from cronlatch.text.suggest import did_you_mean, quoted
from cronlatch.text.times import format_local

_SPELLINGS = {state.replace("_", ""): state for state in State} | {"canceled": State.CANCELLED}
_ACTIONS = {
    "run": "Asked for",
    "enqueue": "Enqueued",
    "retry": "Retried",
    "cancel": "Cancelled",
    "backfill": "Backfilled",
    "dismiss": "Dismissed",
    "resolve": "Resolved",
    "move": "Moved",
    "replace": "Replaced",
    "resume": "Resumed",
}


def parse_states(words: Iterable[str]) -> frozenset[State]:
    """Each may be a list with commas, in any case."""
    states = set()
    for word in filter(None, (part.strip() for each in words for part in each.split(","))):
        if (state := _SPELLINGS.get(re.sub(r"[\s_-]", "", word.lower()))) is None:
            hint = did_you_mean(word[:40], State) or f" The states are {', '.join(State)}."
            raise Invalid(f"{quoted(word)} is not a state.{hint}")
        states.add(state)
    return frozenset(states)


def state_in_words(state: State) -> str:
    return state.replace("_", " ").capitalize()


def describe_run(
    run: RunRecord, now: datetime, zone: tzinfo = UTC, show_time: TimeFormat = format_local
) -> str:
    if run.finished_at:
        what = state_in_words(run.state)
        if run.count > 1:
            what = f"{run.count:,} due times were {what.lower()}"
        what += f" {relative(run.finished_at, now)}"
        if run.state is State.SUCCEEDED:
            took = run.attempts[-1].duration(now) if run.attempts else None
            return f"{what}." if took is None else f"{what}, in {roughly(took)}."
        return _because(what, REASONS[run.reason] if run.reason else run.error)
    if run.cancelling:
        return "Being cancelled: it stops when it next renews its lease."
    if run.state is State.RUNNING:
        return f"Running for {roughly(run.attempts[-1].duration(now))}."
    if run.is_held:
        return "Waiting for an earlier run of its schedule to end."
    if run.state is State.WAITING:
        return f"Waiting for the lock {run.lock}."
    if run.earliest_retry and run.attempts[-1].state in TROUBLE:
        return describe_retry(run, now, zone, show_time)
    what = f"Attempt {run.attempts[-1].number + 1}" if run.attempts else "It"
    if run.not_before > now:
        return f"{what} is due {relative(run.not_before, now, coming=True)}."
    if run.backlog:
        return f"{what} is waiting for its turn in the backlog."
    return f"{what} was due {relative(run.not_before, now)}, and has not started yet."


def describe_turn(turn: datetime | None, now: datetime) -> str:
    return f"A rate allows the next start {relative(turn, now, coming=True)}." if turn else ""


def describe_failure(listing: Listing, now: datetime) -> str:
    what = f"{state_in_words(listing.state)} {relative(listing.at, now)}"
    return _because(what, REASONS[listing.reason] if listing.reason else listing.error)


def describe_retry(run: RunRecord, now: datetime, zone: tzinfo, show_time: TimeFormat) -> str:
    attempt = run.attempts[-1]
    what = _because(f"Attempt {attempt.number} {attempt.state.replace('_', ' ')}", attempt.error)
    due = f"at {show_time(run.not_before, zone)}" if run.not_before > now else "as soon as it can"
    return f"{what.rstrip('.')}; retrying {due}."


def describe_stages(spec: TaskSpec, stage: str) -> str:
    """Why its schedule does not fire here."""
    if spec.stages is None:
        why = "schedules are off under `cronlatch dev`, unless it is given --schedules"
    else:
        named = ", ".join(map(quoted, spec.stages)) or "none"
        why = f"this stack's Stage is {quoted(stage)}, and the task's `stages` are {named}"
        if stage == LOCAL_STAGE:
            why += ". `cronlatch dev --schedules` fires it all the same"
    return f"Its schedule does not fire here: {why}."


def describe_last_run(status: TaskStatus, now: datetime) -> str:
    if not status.recent:
        return ""
    last = status.recent[0]
    what = f"{state_in_words(last.state)} {relative(last.finished_at, now)}"
    if last.state in TROUBLE:
        what += ", and since resolved"
    if last.state is not State.SUCCEEDED and status.last_success_at:
        what += f"; last succeeded {relative(status.last_success_at, now)}"
    return f"{what}."


def joined(sentences: Iterable[str]) -> str:
    """Each but the last gets a full stop, which an error or a note may lack."""
    *first, last = [each for each in sentences if each] or [""]
    return " ".join([*(each if each[-1] in ".!?" else f"{each}." for each in first), last])


def describe_pause(pause: Pause, now: datetime) -> str:
    end = f", and resumes {relative(pause.until, now, coming=True)}" if pause.until else ""
    return _because(f"Paused {relative(pause.since, now)}{_by(pause.by)}{end}", pause.note)


def describe_skip(run: RunRecord, latest: Pause | None) -> str:
    """Who paused it and why, if the task's latest pause is the one that the run was skipped for."""
    is_cause = latest and run.reason is Reason.PAUSED and run.scheduled_for in latest.span
    if not (latest and is_cause and (latest.by or latest.note)):
        return ""
    return _because(f"Paused{_by(latest.by)}", latest.note)


def action_in_words(action: Action) -> str:
    return _ACTIONS.get(action.action, action.action) + _by(action.by)


def describe_action(action: Action, now: datetime) -> str:
    return _because(f"{action_in_words(action)} {relative(action.at, now)}", action.note)


def _by(name: str | None) -> str:
    return f" by {name}" if name else ""


def _because(what: str, cause: str | None) -> str:
    lines = (cause or "").strip().splitlines()
    return f"{what}: {lines[0]}" if lines else f"{what}."
