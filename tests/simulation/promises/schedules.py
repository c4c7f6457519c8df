"""Schedules made at run time: each due time once, under the version that was in force."""

import math
from itertools import groupby, pairwise

from cronlatch.aws.table import items
from cronlatch.aws.table.keys import schedule_success_key
from cronlatch.model.execution import LastSuccess, State
from cronlatch.model.runs import Reason, Trigger
from tests.simulation.kernel import seconds
from tests.simulation.releases import PERIODS
from tests.simulation.witness import FOR_EVER, grouped

# A worker's spell on the backlog, and then a tick that finds the schedule overdue.
PLANNED_WITHIN = 125


def each_due_time_of_a_schedule_is_recorded_once(world):
    for name, versions in world.witness.schedules.items():
        sure, possible = _due_times(world, name, versions)
        recorded = []
        for run in _runs_of(world, name):
            first, last = (
                seconds(t) for t in (run.scheduled_for, run.through or run.scheduled_for)
            )
            spanned = [due for due, args in possible if first <= due <= last and args == run.args]
            if len(set(spanned)) != run.count:
                yield f"{len(set(spanned))} due times of {name} are recorded as {run}"
            recorded += set(spanned)
        if len(recorded) > len(set(recorded)):
            yield f"{name} has several records of a due time: {sorted(recorded)}"
        if lost := sorted(sure - set(recorded)):
            yield f"{name} has no record of the due times {lost[:10]}"


def a_schedule_is_as_it_was_last_asked_for(world):
    """From when a request is answered until the next is sent, unless an earlier one straggles."""
    for name, versions in world.witness.schedules.items():
        requests = world.witness.asked("schedule", name)
        for request, following in pairwise([*requests, None]):
            until = following.sent if following else FOR_EVER
            if not request.granted or any(not r.granted and not r.refused for r in requests):
                continue
            before = [own for at, own in versions if at <= request.answered][-1:]
            for own in before + [own for at, own in versions if request.answered < at < until]:
                if (own and {"schedule": own.schedule, "args": own.args}) != request.value:
                    yield f"{name} is {own}, after {request}"


def nothing_starts_after_a_delete(world):
    for name, versions in world.witness.schedules.items():
        ends = {
            own.generation: at for (_, own), (at, after) in pairwise(versions) if own and not after
        }
        for run in _runs_of(world, name):
            deleted_at = ends.get(run.schedule.generation, FOR_EVER)
            for (_, before), (at, after) in pairwise(world.witness.versions[run.id]):
                # A further slice goes on, even if it had to wait for a renamed lock.
                begins = after.executing and not before.executing and after.attempts[-1].slices == 1
                # An operator may retry a run that failed after the delete.
                asked = after.schedule.deleted and world.witness.asked("retry", run.id)
                if begins and at > deleted_at and not asked:
                    yield f"{name} was deleted at {deleted_at:.3f}, yet at {at:.3f} began {after}"


def a_schedule_does_not_overlap_itself(world):
    """A due time that comes while the previous run is unfinished does not run, if it is to skip."""
    for name in world.witness.schedules:
        if {(s.overlap, s.concurrency) for s in world.releases.versions(name[0])} != {("skip", 1)}:
            continue
        # Not one that was skipped, and that an operator then retried.
        admitted = (
            r for r in _runs_of(world, name) if not world.witness.versions[r.id][0][1].ended
        )
        begun = [run for run in admitted if run.attempts]
        for runs in grouped(begun, "schedule.generation").values():
            for earlier, later in pairwise(sorted(runs, key=lambda run: run.scheduled_for)):
                ended = (r.finished_at for _, r in world.witness.versions[earlier.id] if r.ended)
                on_time = later.trigger is Trigger.SCHEDULE and _is_deployed(world, name)
                if on_time and next(ended, None) > later.scheduled_for:
                    yield f"{later.id} was due while {earlier} was unfinished, and ran"


def a_schedules_runs_go_one_by_one_in_order(world):
    """Retries included, whatever room its lock has. Not those that an operator retried."""
    witness = world.witness
    stints = grouped(witness.stints, "run")
    for name in witness.schedules:
        if not all(s.lock or s.concurrency == 1 for s in world.releases.versions(name[0])):
            continue
        in_turn = (run for run in _runs_of(world, name) if not witness.reopenings(run.id))
        for runs in grouped(in_turn, "schedule.generation").values():
            line = sorted(
                (s for run in runs for s in stints.get(run.id, ())), key=lambda s: s.start
            )
            for earlier, later in pairwise(line):
                if (earlier.end or FOR_EVER) > later.start or earlier.due > later.due:
                    yield f"{later} did not wait its turn after {earlier}"


def a_schedule_knows_its_last_success(world):
    for name, versions in world.witness.schedules.items():
        if own := versions[-1][1]:
            runs = (r for r in _runs_of(world, name) if r.schedule.generation == own.generation)
            due = max((r.scheduled_for for r in runs if r.state is State.SUCCEEDED), default=None)
            item = world.store.items.get(schedule_success_key(own.task, own.ref))
            if (known := item and items.decode(item, LastSuccess).scheduled_for) != due:
                yield f"the last success of {name} was due at {due}, and not at {known}"


def waiting_is_no_outage(world):
    for name in world.witness.schedules if world.calm else ():
        for run in _runs_of(world, name):
            if run.reason is Reason.OUTAGE:
                yield f"it was missed, with no fault: {run}"
            if seconds(run.created_at) - seconds(run.scheduled_for) > PLANNED_WITHIN:
                yield f"it was planned late, with no fault: {run}"


def _runs_of(world, name):
    runs = world.witness.records()
    return [run for run in runs if run.schedule and (run.task, run.schedule.key) == name]


def _is_deployed(world, name):
    """Otherwise it may be planned with the default options."""
    return all(name[0] in catalog.tasks for catalog in world.releases.history)


def _due_times(world, name, versions):
    """Those that must have a record, and with their arguments, those that may.

    A version counts from its cursor as it was first written, until the next version does.
    """
    sure, possible = set(), []
    firsts = [next(same) for _, same in groupby(versions, lambda v: v[1] and v[1].changed)]
    for (_, own), (at, following) in pairwise([*firsts, (FOR_EVER, None)]):
        if own is None:
            continue
        if following:
            certainly = at_most = seconds(following.cursor)
        elif at == FOR_EVER:
            certainly, at_most = world.horizon, world.kernel.time + world.skew
        else:
            deletes = world.witness.asked("schedule", name)
            since = seconds(own.changed.at) - world.skew
            sent = (r.sent for r in deletes if r.value is None and r.answered > since)
            certainly, at_most = min(sent) - world.skew, at + world.skew
        period = PERIODS[own.schedule]
        first = (math.floor(seconds(own.cursor) / period) + 1) * period
        sure |= set(range(first, math.floor(certainly) + 1, period))
        possible += ((due, own.args) for due in range(first, math.floor(at_most) + 1, period))
    return sure, possible
