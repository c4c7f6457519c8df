"""What a history held, since a promise that nothing put to the test is kept for free."""

from itertools import pairwise

from cronlatch.model.execution import State
from cronlatch.model.locks import claim_state_of
from cronlatch.model.runs import Reason, Trigger
from tests.simulation.promises.batches import stories
from tests.simulation.trouble import spells
from tests.simulation.witness import grouped


def census(world):
    witness, stints = world.witness, world.witness.stints
    runs, attempts = witness.records(), grouped(stints, "run", "attempt").values()
    shared = [s for s in stints if s.spec and (s.spec.concurrency or 1) > 1]
    return {
        "histories": 1,
        "calls to AWS": world.calls,
        "invocations and servers with a skewed clock": world.skewed_machines,
        "deploys": len(world.releases.history) - 1,
        "upgrades from format 1": bool(world.upgrade),
        "migrations cut short": world.upgrade.crashes if world.upgrade else 0,
        "failures by lingering old code": len(world.upgrade.uncounted) if world.upgrade else 0,
        "runs": len(runs),
        "one-offs": sum(run.trigger is Trigger.ONE_OFF for run in runs),
        "one-offs with a key": sum(run.key is not None for run in runs),
        "moves by key": sum(request.granted for request in witness.all_asked("move")),
        "cancels by key": sum(request.granted for request in witness.all_asked("delete")),
        "batches": len(batches := stories(world)),
        "last steps that read their batch": len(world.batches.readings),
        "batches of a caller that did not succeed": sum(
            not batch.complete for _, batch, _ in world.batches.readings
        ),
        "batches that a last step opened": sum(
            bool(witness.record(story.caller).parent) for story in batches
        ),
        "runs that joined a batch by their key": _changes(
            world, lambda a, b: a.key and set(b.awaited_by) > set(a.awaited_by)
        ),
        "retries of a run in a batch": _changes(
            world, lambda a, b: a.ended > b.ended and b.awaited_by
        ),
        "runs that a tidied batch let go": _changes(
            world, lambda a, b: set(b.awaited_by) < set(a.awaited_by)
        ),
        "due times of run-time schedules": sum(run.count for run in runs if run.schedule),
        "gaps of run-time schedules": sum(bool(run.schedule and run.through) for run in runs),
        "schedules set": sum(r.granted and bool(r.value) for r in witness.all_asked("schedule")),
        "schedules deleted": sum(r.granted and not r.value for r in witness.all_asked("schedule")),
        "runs whose schedule was deleted under them": sum(
            bool(run.schedule and run.schedule.deleted) for run in runs
        ),
        "runs held behind an earlier one": _changes(world, lambda a, b: a.is_held < b.is_held),
        "attempts": len(attempts),
        "attempts after the first": sum(first.attempt > 1 for first, *_ in attempts),
        "attempts in several slices": sum(len(slices) > 1 for slices in attempts),
        "attempts on a templated lock": sum(s[0].lock.startswith("order/") for s in attempts),
        "attempts under a rate": sum(bool(s[0].spec and s[0].spec.rate) for s in attempts),
        "runs with no lock": sum(run.has_no_lock for run in runs),
        "runs with large arguments": sum(run.stored_args is not None for run in runs),
        "attempts under exec": sum(s[0].machine.name.startswith("server") for s in attempts),
        "starts that filled a lock of several places": _fillings(shared),
        "tasks stopped by a cancel": sum(stint.outcome is State.CANCELLED for stint in stints),
        "runs ended by their deadline": sum(run.reason is Reason.DEADLINE for run in runs),
        "retries by a late server": sum(
            run.external and bool(run.actions and run.attempts) and run.actions[0].action == "retry"
            for run in runs
        ),
        "gaps": sum(run.count > 1 for run in runs),
        "gaps that grew": _changes(world, lambda a, b: a.count < b.count),
        "due times that joined a catch-up": _changes(
            world,
            lambda a, b: a.trigger is not b.trigger and b.stale_at and b.state is State.WAITING,
        ),
        "due times that sat out a pause": _changes(
            world, lambda a, b: b.is_due_time and b.set_aside > a.set_aside and a.lock == b.lock
        ),
        "retries brought forward": _changes(
            world, lambda a, b: b.earliest_retry and not b.backlog and b.not_before < a.not_before
        ),
        "claims moved to a renamed lock": _changes(
            world, lambda a, b: claim_state_of(a) and a.lock != b.lock
        ),
        "locks with two limits": sum(
            len({s.spec.concurrency for s in line if s.spec}) > 1
            for line in grouped(stints, "lock").values()
        ),
        "runs dismissed": _changes(world, lambda a, b: _resolved(a, b) == "dismiss"),
        "runs resolved by the tick": _changes(world, lambda a, b: _resolved(a, b) == "resolve"),
        "retries that resolved a run": _changes(world, lambda a, b: _resolved(a, b) == "retry"),
        "looks at a failing task": _looks(world, lambda spell: spell.run),
        "looks at a late task": _looks(world, lambda spell: not spell.run),
        "all-clears": sum(not word.trouble for words in witness.words.values() for word in words),
        "alerts that reached a channel": sum(map(len, world.cloud.channels.received.values())),
        "faults of a channel": world.cloud.channels.faults.total(),
        "subjects of alerts": sum(map(len, witness.words.values())),
    }


def _resolved(before, after):
    return before.unresolved and not after.unresolved and after.actions[-1].action


def _looks(world, wanted):
    found = [spell for each in spells(world).values() for spell in each if wanted(spell)]
    looks = world.witness.asked("look", None)
    return sum(any(spell.covers(look.sent, look.answered) for spell in found) for look in looks)


def _changes(world, happened):
    return sum(
        bool(happened(before, after))
        for versions in world.witness.versions.values()
        for (_, before), (_, after) in pairwise(versions)
    )


def _fillings(stints):
    total = 0
    for line in grouped(stints, "lock").values():
        working = []
        for stint in line:
            working = [s for s in working if s.end is None or s.end > stint.start] + [stint]
            total += len(working) == stint.spec.concurrency
    return total
