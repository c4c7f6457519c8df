"""A run-time schedule's runs wait for the retries of earlier ones, and no longer than that."""

from contextlib import ExitStack
from itertools import pairwise

import pytest
from msgspec.structs import replace

from cronlatch.aws.table.index_keys import Phase
from cronlatch.aws.table.indexes import WINDOW
from cronlatch.engine import operations
from cronlatch.model import transitions
from tests.engine.actors import WRITES, acquisition, at_next_write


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


def test_a_run_in_the_middle_that_has_left_history_keeps_the_rest_in_order(stack, caught_up):
    last = transitions.let_go(stack.refresh(caught_up[2]), caught_up)
    table = stack.engine.table
    assert table.apply(table.begin(last).delete(stack.refresh(caught_up[1])))

    stack.advance("2m")

    assert stack.refresh(last.id).blocked_by == caught_up[0]


def test_a_retry_that_is_brought_forward_brings_the_runs_behind_it(stack, report, calls):
    report(lambda *_: 1 / (len(calls) - 1), retries=1, backoff="1h")
    stack.advance("1m")
    stack.schedule("report", "k", "every 10m")
    stack.advance("10m")
    stack.outage("25m")

    stack.advance("15m")

    assert [run.state for run in stack.runs("report") if not run.ended] == []


def test_a_cancel_while_the_next_run_is_being_held_does_not_strand_it(stack, report, calls):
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


@pytest.mark.parametrize("options", [{}, {"rate": "1/m"}], ids=str)
def test_a_run_is_late_behind_a_long_one_whatever_room_the_lock_has(stack, report, cli, options):
    def work(run, _):
        if run.scheduled_for.minute == 30:
            stack.advance("4m")
            if (slices := (run.checkpoint or 0) + 1) < 14:
                run.continue_later(slices)
            seen.extend([cli("status").out, cli("show", stack.runs("report")[1].id).out])

    seen = []
    report(work, lock="api", concurrency=3, overlap="queue", timeout="5m", **options)
    stack.schedule("report", "k", "every 30m")

    stack.advance("89m")

    first, second = stack.runs("report")
    status, shown = (" ".join(text.split()) for text in seen)
    assert f'{second.id} (schedule "k") has waited 26m for run {first.id} of its' in status
    assert "Waiting for an earlier run of its schedule to end" in shown
    assert first.id in shown
    assert any("of its schedule to end" in alert.message for alert in stack.alerts)


def test_a_run_is_late_behind_a_retry(stack, caught_up):
    stack.advance("30m")

    task = stack.get("/api/tasks/report").json
    assert (task["health"], task["status_run"]) == ("late", caught_up[0])
    assert f"has waited 35m, as run {caught_up[0]} is being retried" in task["status"]


@pytest.mark.parametrize(("backoff", "late"), [("10s", False), ("40m", True)])
def test_a_moving_rate_excuses_a_held_run_unless_the_one_ahead_is_slow(
    stack, report, calls, backoff, late
):
    def work(run, _):
        stack.advance("70s")
        return len(calls) != 10

    options = {"lock": "api", "rate": "30/h"}
    report(work, catch_up="all", retries=1, backoff=backoff, **options)
    stack.task("other", **options)(lambda run: None)
    stack.schedule("report", "k", "@hourly")
    stack.outage("15h")
    stack.advance("1s")
    for _ in range(30):
        stack.enqueue("other")

    stack.advance("50m")

    assert any("is being retried" in alert.message for alert in stack.alerts) is late


def test_a_held_run_does_not_hide_that_others_wait_for_a_rate(stack, report):
    options = {"rate": "1/m", "retries": 1, "backoff": "50m"}
    report(lambda _, customer: customer != 0, overlap="queue", **options)
    stack.schedule("report", "k", "every 10m")
    stack.advance("21m")
    for customer in range(1, 9):
        stack.enqueue("report", {"customer": customer})

    stack.advance("150s")

    assert "waiting for a rate" in stack.get("/api/tasks/report").json["status"]


def test_a_worker_that_comes_for_a_held_run_writes_nothing(stack, caught_up):
    held = stack.refresh(caught_up[1])

    assert acquisition(stack, held).run == held == stack.refresh(held.id)


def test_runs_stored_before_a_deploy_named_the_lock_are_all_waited_for(stack, report):
    report(lambda *_: False, concurrency=3, retries=1, backoff="50m")
    stack.schedule("report", "k", "every 2m")
    stack.advance("3m")
    report(lambda *_: False, concurrency=3, retries=1, backoff="150s")
    stack.advance("2m")
    report(concurrency=3, overlap="queue", lock="api")

    stack.advance("150s")

    first, second, third = stack.runs("report")
    assert (second.state, third.blocked_by) == ("succeeded", first.id)


def test_held_runs_cost_no_writes_while_they_wait(stack, caught_up):
    before = stack.runs("report")[1:]

    stack.advance("30m")

    assert [run.state for run in before] == ["waiting"] * 2
    assert stack.runs("report")[1:] == before


def test_a_held_run_expires(stack, report, calls):
    report(lambda *_: 1 / 0, overlap="queue", expires="2m", retries=1, backoff="50m")
    stack.schedule("report", "k", "every 10m")

    stack.advance("24m")

    assert [(run.state, run.reason) for run in stack.runs("report")[1:]] == [("missed", "expired")]


def test_a_due_time_skipped_for_a_held_run_brings_the_retry_ahead_of_that_forward(
    stack, report, calls
):
    report(lambda *_: 1 / (len(calls) - 1), overlap="queue", retries=1, backoff="50m")
    stack.schedule("report", "k", "every 10m")

    stack.advance("31m")

    assert [due.minute for _, due in calls] == [10, 10, 20]


def test_the_tick_frees_a_run_that_the_one_ahead_did_not_know_of(stack, caught_up, calls):
    stack.engine.table.save(replace(stack.refresh(caught_up[0]), holds_back=None))
    cancel(stack, caught_up[0])
    assert hours(calls) == [1]

    stack.advance("1m")

    assert hours(calls) == [1, 2, 3]


def test_replacing_them_all_lets_none_go(stack, report, calls):
    report(
        lambda *_: 1 / (len(calls) - 1), catch_up="all", overlap="replace", retries=1, backoff="2h"
    )
    stack.schedule("report", "k", "@hourly")
    stack.outage("3h")
    stack.advance("5m")
    second, states = stack.runs("report")[1], set()
    stack.before_call.append(
        lambda call: call.operation in WRITES and states.add(stack.refresh(second.id).state)
    )

    stack.advance("56m")

    assert "scheduled" not in states
    assert hours(calls) == [1, 4]


def test_the_tick_reads_only_the_oldest_held_runs_and_the_rest_cost_no_due_time(stack, report):
    report(lambda *_: False, overlap="queue", expires="90s", retries=1, backoff="50m")
    for key in range(WINDOW + 5):
        stack.schedule("report", str(key), "every 3m")

    stack.advance("7m")
    assert len(stack.runs("report", "waiting")) == WINDOW + 5
    assert len(stack.engine.indexes.oldest(Phase.QUEUED)) == WINDOW

    stack.advance("130s")
    assert stack.runs("report", "skipped") == []
