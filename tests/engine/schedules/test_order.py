"""A run-time schedule's runs wait for the retries of earlier ones, and no longer than that."""

from contextlib import ExitStack
from itertools import pairwise

import pytest

from cronlatch.engine import operations
from tests.engine.actors import WRITES, at_next_write


@pytest.fixture
def caught_up(stack, report, calls):
    """The runs of 01:00, 02:00 and 03:00. The first has failed, and is retried in 40 minutes."""
    report(lambda *_: 1 / (len(calls) - 1), catch_up="all", retries=1, backoff="40m")
    stack.schedule("report", "k", "@hourly")
    stack.outage("3h")
    stack.advance("5m")
    return [run.id for run in stack.runs("report")]


def hours(calls):
    return [due.hour for _, due in calls]


def cancel(stack, run_id):
    assert stack.post(f"/api/runs/{run_id}/cancel").status == 200
    stack.advance("10s")


def test_caught_up_runs_wait_for_the_retries_of_earlier_ones(stack, caught_up, calls):
    stack.advance("50m")

    assert hours(calls) == [1, 1, 2, 3]


def test_cancelling_a_retry_lets_the_runs_behind_it_go(stack, caught_up, calls):
    cancel(stack, caught_up[0])

    assert hours(calls) == [1, 2, 3]


def test_cancelling_a_run_in_the_middle_keeps_the_rest_in_order(stack, caught_up, calls):
    cancel(stack, caught_up[1])
    assert hours(calls) == [1]

    cancel(stack, caught_up[0])
    assert hours(calls) == [1, 3]


def test_a_retry_that_is_brought_forward_brings_the_runs_behind_it(stack, report, calls):
    report(lambda *_: 1 / (len(calls) - 1), retries=1, backoff="1h")
    stack.advance("1m")
    stack.schedule("report", "k", "every 10m")
    stack.advance("10m")
    stack.outage("25m")

    stack.advance("15m")

    assert [run.state for run in stack.runs("report") if not run.ended] == []


def test_a_cancel_while_the_next_run_is_being_put_behind_does_not_strand_it(stack, report, calls):
    report(lambda *_: 1 / (len(calls) - 1), overlap="queue", retries=1, backoff="40m")
    stack.schedule("report", "k", "every 10m")
    stack.advance("19m")
    first = stack.runs("report")[0]

    def once_it_is_read(call):
        if call.operation == "get_item" and first.id in str(call.request):
            stack.before_call.remove(once_it_is_read)
            racing.enter_context(
                at_next_write(stack, lambda _: operations.cancel(stack.engine, first.id))
            )

    with ExitStack() as racing:
        stack.before_call.append(once_it_is_read)
        stack.advance("70s")

    assert [run.state for run in stack.runs("report")] == ["cancelled", "succeeded"]


@pytest.mark.parametrize("command", ["schedules report k --delete", "cancel report --yes"])
def test_dropping_them_all_lets_none_go(stack, caught_up, calls, cli, command):
    def let_workers_in(call):
        if call.operation in WRITES:
            stack.before_call.remove(let_workers_in)
            stack.deliver()
            stack.before_call.append(let_workers_in)

    stack.before_call.append(let_workers_in)

    assert cli(*command.split()).status == 0
    assert hours(calls) == [1]


@pytest.mark.parametrize("options", [{"overlap": "queue"}, {"catch_up": "all"}], ids=str)
def test_a_lock_with_room_does_not_let_a_run_start_beside_the_one_before(stack, report, options):
    slow = ["150s"]
    report(lambda *_: slow and stack.advance(slow.pop()), lock="api", concurrency=3, **options)
    stack.schedule("report", "k", "every 2m")
    if "catch_up" in options:
        stack.outage("7m")

    stack.advance("10m")

    runs = stack.runs("report", "succeeded")
    waits = [later.started_at - earlier.finished_at for earlier, later in pairwise(runs)]
    assert min(waits).total_seconds() >= 0
    assert waits[0].total_seconds() == 0
