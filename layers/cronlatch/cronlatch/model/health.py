"""How a task or the stack is doing, worked out from facts and the time.

Alerts, `status`, `doctor`, the API and the dashboard all show what `assess` returns.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from cronlatch.model.locks import Claim
from cronlatch.model.registry import Lag, Registry, TaskRecord, pauses_of
from cronlatch.model.runs import RunRecord, ScheduleRef
from cronlatch.model.status import TaskStatus
from cronlatch.model.tasks import BrokenModule, TaskSpec
from cronlatch.model.timing import TICK
from cronlatch.model.trouble import lateness, problems
from cronlatch.model.trouble.listings import Category, Group, Listing
from cronlatch.model.trouble.problems import Problem, TimeFormat
from cronlatch.text.times import find_zone, format_local

# Two signs of life can be almost two minutes apart when all is well.
SILENCE = 3 * TICK
REMINDER = timedelta(hours=24)
DAILY_MARGIN = timedelta(hours=2)


class Health(StrEnum):
    """In the order that tasks are listed."""

    BROKEN = "broken"  # its module will not import, or a run-time schedule can no longer run it
    FAILING = "failing"  # it has unresolved runs
    LATE = "late"
    PAUSED = "paused"
    RETRYING = "retrying"
    RUNNING = "running"
    OK = "ok"
    NEW = "new"
    OFF = "off"  # it has not run, and its schedule does not fire in this stage
    REMOVED = "removed"

    @property
    def is_trouble(self) -> bool:
        return self in (Health.BROKEN, Health.FAILING, Health.LATE)

    @property
    def is_active(self) -> bool:
        return self in (Health.RETRYING, Health.RUNNING)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of one task. `engine/facts.py` reads it."""

    task: TaskRecord | None  # None if it is forgotten, and only its runs are left
    status: TaskStatus
    groups: Sequence[Group] = ()
    broken: BrokenModule | None = None
    unfit: Mapping[str, str] = field(default_factory=dict)  # run-time schedules by key, and why
    lag: Lag | None = None
    unstarted: Sequence[RunRecord] = ()  # past their time, and in no queue
    waiting: RunRecord | None = None  # the one that has waited longest
    holder: Claim | None = None  # of the lock that it waits for
    ahead: Sequence[str] = ()  # runs of its series that have a claim on that lock
    skipped: RunRecord | None = None  # its latest run, if that was skipped
    skipping: Listing | None = None  # of the run-time schedule that has been skipped for longest
    running: RunRecord | None = None
    abandoned: bool = False  # the lease of `running` has ended

    @property
    def spec(self) -> TaskSpec | None:
        return self.task.spec if self.task else None

    @property
    def unresolved(self) -> list[Group]:
        kept = (group.unresolved(self.spec, self.status.succeeded_through) for group in self.groups)
        return [group for group in kept if group]

    @property
    def superseded(self) -> list[Listing]:
        listings = (listing for group in self.groups for listing in group.listings)
        return [x for x in listings if x.is_superseded(self.spec, self.status.succeeded_through)]

    @property
    def retrying(self) -> Listing | None:
        newest = (g.newest for g in self.groups if g.newest.category is Category.RETRYING)
        return max(newest, key=lambda listing: listing.at, default=None)

    def retry_among(self, runs: Container[str | None]) -> Listing | None:
        retries = (x for g in self.groups for x in g.listings if x.category is Category.RETRYING)
        return next((listing for listing in retries if listing.run in runs), None)


@dataclass(frozen=True)
class Assessment:
    health: Health
    problems: list[Problem]
    alerting: list[Problem]  # those of them that are reason enough for an alert


def assess(facts: Facts, now: datetime, show_time: TimeFormat = format_local) -> Assessment:
    broken = [problems.broken_task(facts.broken)] if facts.broken else []
    if facts.task and facts.unfit:
        broken.append(problems.unfit_schedules(facts.task, facts.unfit))
    late = list(_lateness(facts, now, show_time))
    # The next tick records the crash, and that is what an alert tells of.
    abandoned = [problems.abandoned(facts.running.id)] if facts.running and facts.abandoned else []
    failing = problems.failing(facts.unresolved)
    alerting = [*broken, *problems.failing(_past_alert_after(facts, now)), *late]

    task = facts.task
    tests = {
        Health.BROKEN: broken,
        Health.FAILING: failing,
        Health.LATE: abandoned or late,
        Health.REMOVED: task is None or task.removed_at,
        Health.PAUSED: facts.status.is_paused(now),
        Health.RUNNING: facts.running,
        Health.RETRYING: facts.retrying,
        Health.OK: facts.status.recent,
        Health.OFF: task and task.is_off,
    }
    health = next((health for health, holds in tests.items() if holds), Health.NEW)
    return Assessment(health, [*broken, *failing, *abandoned, *late], alerting)


def runner_problem(
    registry: Registry, now: datetime, show_time: TimeFormat = format_local
) -> Problem | None:
    if registry.deployment:
        seen_at = registry.deployment.seen_at
    else:
        seen_at = registry.tick.first_at if registry.tick else now
    if now - seen_at <= SILENCE:
        return None
    message = (
        f"Runner has not reported since {show_time(seen_at, UTC)}, so tasks may not be running."
    )
    return Problem("runner_silent", message, "doctor")


def tick_problem(
    registry: Registry, now: datetime, show_time: TimeFormat = format_local
) -> Problem | None:
    if registry.tick and now - registry.tick.at <= SILENCE:
        return None
    since = f"since {show_time(registry.tick.at, UTC)}" if registry.tick else "yet"
    message = f"The tick has not run {since}. Nothing is being scheduled, and no alert is sent."
    return Problem("tick_silent", message, "doctor")


def down_until(registry: Registry, now: datetime) -> datetime | None:
    """When the latest outage ended, or now if it has not."""
    if registry.tick is None or tick_problem(registry, now) or runner_problem(registry, now):
        return now
    return registry.tick.down_until


def _past_alert_after(facts: Facts, now: datetime) -> list[Group]:
    # No success has come after any of these, so those of one schedule are in a row.
    in_a_row = [group for group in facts.unresolved if group.newest.yields_to_success(facts.spec)]
    rows: defaultdict[ScheduleRef | None, list[Listing]] = defaultdict(list)
    for listing in (listing for group in in_a_row for listing in group.listings):
        rows[listing.schedule].append(listing)

    def is_enough(row: list[Listing]) -> bool:
        if facts.spec is None or sum(listing.count for listing in row) >= facts.spec.alert_after:
            return True
        # The next run may be a month away. A daily one must have its turn, clock change or not.
        return now - max(listing.at for listing in row) >= REMINDER + DAILY_MARGIN

    if any(group.more for group in in_a_row) or any(map(is_enough, rows.values())):
        return facts.unresolved
    return [group for group in facts.unresolved if group not in in_a_row]


def _lateness(facts: Facts, now: datetime, show_time: TimeFormat) -> Iterator[Problem]:
    """Trouble that no run reports, because nothing is happening."""
    task, status = facts.task, facts.status
    if task is None or task.removed_at:
        return
    stalled = facts.lag.oldest if facts.lag and facts.lag.stalled else None
    due = min(
        filter(None, (stalled, *map(lateness.should_have_started, facts.unstarted))), default=None
    )
    if overdue := due if due and lateness.is_overdue(due, status, now) else None:
        yield problems.overdue(show_time(overdue, find_zone(task.spec.timezone)))
    if (limit := task.spec.late_after) is None:
        return
    pauses = pauses_of(task, status.pause)
    waited = lateness.waited(facts.waiting, pauses, now) if facts.waiting else timedelta(0)
    if facts.waiting and waited >= limit and not overdue:
        retry = facts.retry_among([*facts.ahead, facts.waiting.blocked_by])
        paused = status.is_paused(now)
        yield problems.kept_waiting(facts.waiting, waited, facts.holder, retry, paused=paused)
    if facts.skipping:
        yield problems.schedule_skipping(facts.skipping, facts.retry_among([facts.skipping.run]))
    if (skipping := lateness.skipped_for(status, pauses)) < limit:
        return
    if task.spec.overlap == "replace":
        yield problems.replacing(task.spec.key, skipping, facts.retrying)
    else:
        blocker = facts.skipped.blocked_by if facts.skipped else None
        yield problems.skipping(task.spec.key, skipping, blocker, facts.retry_among([blocker]))
