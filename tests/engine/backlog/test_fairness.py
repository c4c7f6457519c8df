"""A backlog shares its workers between tasks, and leaves scheduled runs alone."""

from datetime import timedelta

import pytest

from cronlatch.engine.backlog.backfill import backfill
from cronlatch.engine.backlog.draining import DRAIN_SECONDS
from cronlatch.local import events
from tests.engine.actors import acquisition, declare
from tests.engine.backlog.lines import fill, numbered


def one_invocation(stack):
    stack.runner(events.sqs(stack.settings.backlog_queue, "{}"))


@pytest.mark.parametrize("lock", ["bulk", "bulk/{n}"])
@pytest.mark.parametrize("other", ["alert", "welcome"], ids=["sorts before", "sorts after"])
def test_a_single_one_off_waits_for_a_turn_or_two_and_not_for_the_backlog(stack, lock, other):
    def work(run, n):
        if n == 10:
            stack.enqueue(other, {"n": 0})
        stack.clock.sleep(0.25)

    bulk, ahead = numbered(stack, "bulk", lock=lock, does=work), []
    numbered(stack, other, does=lambda run, n: ahead.append(len(bulk)))
    fill(stack, "bulk", 60)

    stack.deliver()

    assert len(bulk) == 60
    assert ahead[0] <= 20


def test_one_worker_gives_two_backlogs_equal_time(stack):
    slow = numbered(stack, "slow", does=lambda run, n: stack.clock.sleep(1))
    quick = numbered(stack, "quick", does=lambda run, n: stack.clock.sleep(0.25))
    fill(stack, "slow", 60)
    fill(stack, "quick", 60)

    one_invocation(stack)

    assert abs(len(slow) - len(quick) / 4) <= 1
    assert len(slow) + len(quick) / 4 == DRAIN_SECONDS


def test_a_worker_stays_with_quick_runs_while_slow_ones_hold_the_other_workers(stack):
    slow = numbered(stack, "slow", concurrency=None, does=lambda run, n: stack.clock.sleep(600))
    quick = numbered(stack, "quick", does=lambda run, n: stack.clock.sleep(0.25))
    for run_id in fill(stack, "slow", 10)[:2]:
        acquisition(stack, stack.refresh(run_id))
    fill(stack, "quick", 130)

    one_invocation(stack)
    one_invocation(stack)
    assert (len(quick), slow) == (2 * DRAIN_SECONDS * 4, [])

    one_invocation(stack)
    assert (len(quick), slow) == (130, [2])


def test_a_tasks_backfills_count_among_its_workers(stack):
    slow = declare(stack, "slow", schedule="@hourly", concurrency=None)
    quick = numbered(stack, "quick", does=lambda run, n: stack.clock.sleep(0.25))
    span = {"since": stack.now - timedelta(hours=10), "until": stack.now - timedelta(hours=1)}
    backfill(stack.engine, stack.engine.table.task("slow"), **span)
    for run in stack.runs("slow")[:2]:
        acquisition(stack, run)
    fill(stack, "quick", 130)

    one_invocation(stack)

    assert (len(quick), slow) == (DRAIN_SECONDS * 4, [])


def test_a_worker_that_takes_a_long_run_calls_another_for_the_rest(stack):
    def export(run, n):
        stack.deliver(5)
        return len(mails)

    numbered(stack, "export", does=export)
    mails = numbered(stack, "mail", does=lambda run, n: stack.deliver(5))
    (export_id,) = fill(stack, "export", 1)
    fill(stack, "mail", 1)
    stack.lose_messages()

    one_invocation(stack)

    assert stack.refresh(export_id).result == 1


def test_a_worker_hands_over_in_time_for_each_run_to_get_its_whole_timeout(stack):
    left = []

    def work(run, n):
        left.append(run.time_left.total_seconds())
        stack.clock.sleep(7)

    numbered(stack, "report", does=work)
    fill(stack, "report", 12)

    stack.deliver()

    assert left == [stack.settings.timeout - 30] * 12


def test_a_due_time_on_the_backlogs_own_lock_waits_for_one_run_at_most(stack):
    numbered(stack, "bulk", lock="ledger", does=lambda run, n: stack.advance("2s"))
    declare(stack, "close-books", lock="ledger", schedule="every 15s")
    fill(stack, "bulk", 25)

    stack.advance("45s")

    closings = stack.runs("close-books")
    assert len(closings) == 3
    assert all((run.started_at - run.scheduled_for).total_seconds() <= 2 for run in closings)
    assert len(stack.runs("bulk", "succeeded")) == 25
