"""A run-time schedule has its task's options to itself."""

from datetime import timedelta

import pytest


def states(stack, key="k"):
    runs = [run for run in stack.runs("report") if run.schedule.key == key]
    return [f"{run.count} {run.state}" if run.count > 1 else str(run.state) for run in runs]


def takes(stack, duration):
    """The first run of customer 0 takes so long."""
    left = [duration]
    return lambda run, customer: stack.advance(left.pop()) if left and not customer else None


@pytest.mark.parametrize(
    ("overlap", "expected"),
    [
        ("skip", ["succeeded", "skipped", "skipped", "succeeded"]),
        ("queue", ["succeeded", "succeeded", "skipped", "succeeded"]),
    ],
)
def test_overlap_is_among_one_schedules_runs(stack, report, overlap, expected):
    report(takes(stack, "150s"), overlap=overlap)
    stack.schedule("report", "k", "every 1m")
    stack.schedule("report", "other", "every 1m from 2030-01-07 00:00:10", args={"customer": 1})

    stack.advance("250s")

    assert states(stack) == expected
    assert states(stack, "other") == ["succeeded"] * 5


@pytest.mark.parametrize(
    ("overlap", "expected"),
    [
        ("skip", ["succeeded", "skipped", "skipped"]),
        ("queue", ["succeeded", "skipped", "skipped"]),
        ("replace", ["cancelled", "cancelled", "succeeded"]),
    ],
)
def test_waiting_for_a_worker_is_no_outage(stack, report, overlap, expected):
    report(overlap=overlap, catch_up="none")
    stack.advance("5m")
    stack.schedule("report", "k", "every 20s")
    stack.lose_messages()

    stack.advance("1m")

    assert (states(stack), stack.alerts) == (expected, [])


def test_late_planning_skips_what_came_while_the_previous_run_was_running(stack, report):
    def slow(run, customer):
        if run.scheduled_for.second == 10:
            stack.lose_messages()
            stack.deliver(within="25s")

    report(slow)
    stack.tick()
    stack.schedule("report", "k", "every 10s")
    stack.deliver(within="36s")

    assert states(stack) == ["succeeded", "skipped", "skipped"]


def test_replace_cancels_a_run_that_awaits_its_retry(stack, report, calls):
    report(lambda *_: 1 / (len(calls) - 1), overlap="replace", retries=1, backoff="1h")
    stack.schedule("report", "k", "every 1m")

    stack.advance("2m")

    assert states(stack) == ["cancelled", "succeeded"]


def test_a_skipped_due_time_brings_the_retry_forward(stack, report, calls):
    report(lambda *_: 1 / (len(calls) - 1), retries=1, backoff="1h")
    stack.schedule("report", "k", "every 1m")

    stack.advance("3m")

    assert states(stack) == ["succeeded", "skipped", "succeeded"]


@pytest.mark.parametrize(
    ("catch_up", "expected"),
    [
        ("latest", ["19 missed", "succeeded"]),
        ("none", ["20 missed"]),
        ("all", ["succeeded"] * 20),
    ],
)
def test_catch_up_decides_after_an_outage(stack, report, calls, catch_up, expected):
    report(catch_up=catch_up)
    stack.advance("1m")
    stack.schedule("report", "k", "@hourly")

    stack.outage("20h30m")
    stack.advance("3m")

    assert states(stack) == expected
    assert calls == sorted(calls)
    assert stack.alerts


def test_a_named_lock_is_shared_but_overlap_is_not(stack, report):
    report(takes(stack, "30s"), lock="ledger")
    for customer in range(3):
        stack.schedule("report", str(customer), "every 1m", args={"customer": customer})

    stack.advance("100s")

    runs = sorted(stack.runs("report"), key=lambda run: run.finished_at)
    assert [(run.state, run.lock) for run in runs] == [("succeeded", "ledger")] * 3


def test_a_named_locks_concurrency_does_not_let_a_schedule_overlap_itself(stack, report):
    report(takes(stack, "150s"), lock="partner", concurrency=3)
    stack.schedule("report", "k", "every 1m")

    stack.advance("250s")

    assert states(stack) == ["succeeded", "skipped", "skipped", "succeeded"]


def test_a_pause_skips_only_the_due_times_inside_it(stack, report):
    report()
    stack.schedule("report", "k", "every 1m")
    stack.advance("90s")
    stack.pause("report")
    stack.advance("2m")
    stack.resume("report")
    stack.advance("1m")

    assert states(stack) == ["succeeded", "skipped", "skipped", "succeeded"]


def test_jitter_differs_by_schedule_and_expiry_counts_from_it(stack, report):
    report(jitter="10m", expires="1m")
    for key in "abc":
        stack.schedule("report", key, "@hourly")

    stack.advance("71m")

    delays = {run.started_at - run.scheduled_for for run in stack.runs("report")}
    assert len(delays) == 3
    assert max(delays) <= timedelta(minutes=10, seconds=1)


def test_a_run_that_cannot_start_before_it_expires_is_missed(stack, report):
    report(expires="10s")
    stack.schedule("report", "k", "every 100s")
    stack.advance("70s")
    stack.lose_messages()

    stack.advance("55s")

    assert [(run.state, run.reason) for run in stack.runs("report")] == [("missed", "expired")]


def test_large_arguments_survive_catching_up(stack):
    @stack.task("report", catch_up="all")
    def report(run, text: str):
        return len(text)

    stack.schedule("report", "k", "every 1m", args={"text": "x" * 60_000})
    stack.outage("40m")
    stack.advance("1s")

    assert [run.result for run in stack.runs("report")] == [60_000] * 40
