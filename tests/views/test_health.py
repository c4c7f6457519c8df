"""What a task's row says, and that the API's health, `doctor` and the alert agree with it."""

from datetime import timedelta

import pytest

from cronlatch import Fail, Secret
from cronlatch.engine import operations
from cronlatch.engine.publishing import publish
from cronlatch.model.execution import Outcome, State
from cronlatch.model.tasks import BrokenModule, Catalog, TaskSpec
from cronlatch.views import details, doctor, overview, unresolved
from tests.engine.actors import acquisition, declare, fail, work_for


def row(stack, task="invoices"):
    [found] = [each for each in overview.overview(stack.engine).tasks if each.key == task]
    assert found == details.task_detail(stack.engine, task).summary
    return found


def findings(stack, check):
    return [each for each in doctor.examine(stack.engine).findings if each.check == check]


def test_an_unresolved_run_shows_everywhere_although_others_have_succeeded_since(stack, api):
    results = [True, False, False]
    declare(stack, does=lambda run: results.pop() or fail(run))
    for _ in range(3):
        stack.enqueue("invoices")
    stack.advance("2m")

    assert row(stack).status == "2 runs are unresolved. Failed 2m ago: ValueError: no"
    assert (row(stack).unresolved, api.get("/api/health").json["ok"]) == (2, False)
    assert not findings(stack, "unresolved")[0].ok
    assert row(stack).problems[0].message in stack.alerts[0].message


def test_a_pending_retry_says_what_failed_and_when_it_is_tried_again(stack):
    declare(stack, does=fail, retries=1, backoff="20m")
    run = stack.run("invoices")

    seen = row(stack)
    assert (seen.health, seen.health.is_active, seen.health.is_trouble) == ("retrying", True, False)
    assert seen.status.startswith("Attempt 1 failed: ValueError: no; retrying at 2030-01-07T00:2")
    assert (seen.next_due, seen.status_run) == (run.not_before, run.id)

    operations.cancel(stack.engine, run.id)
    assert (row(stack).health, row(stack).next_due) == ("ok", None)


@pytest.mark.parametrize("delay", [timedelta(seconds=30), timedelta(hours=2)])
def test_a_one_off_is_the_next_run_if_it_comes_before_the_next_due_time(stack, delay):
    declare(stack, schedule="0 3 * * *")
    stack.enqueue("invoices", delay="5h")
    assert row(stack).next_due == stack.now + timedelta(hours=3)

    stack.enqueue("invoices", delay=delay)
    assert row(stack).next_due == stack.now + delay


def test_another_tasks_many_one_offs_do_not_hide_the_next_run(stack, monkeypatch):
    monkeypatch.setattr("cronlatch.views.activity.MOST_ENTRIES", 5)
    declare(stack)
    declare(stack, "remind")
    for _ in range(6):
        stack.enqueue("remind", delay="1h")
    stack.enqueue("invoices", delay="2h")
    assert row(stack).next_due == stack.now + timedelta(hours=2)


def test_a_skip_gives_its_reason_and_what_was_in_the_way_and_is_not_the_last_run(stack):
    declare(stack, schedule="* * * * *")
    earlier = stack.run("invoices")
    long = acquisition(stack)
    work_for(stack, long, "70s")

    seen = row(stack)
    assert seen.status.endswith("Skipped 10s ago: the previous run had not finished")
    assert (seen.status_run, seen.last_run.id) == (long.run.id, earlier.id)


def test_a_failing_task_that_is_paused_keeps_its_error(stack):
    declare(stack, does=fail)
    stack.run("invoices")
    operations.pause(stack.engine, "invoices", note="until the fix")

    seen = row(stack)
    assert (seen.health, seen.pause.note) == ("failing", "until the fix")
    assert "ValueError: no. Paused" in seen.status


@pytest.mark.cronlatch(stage="production")
def test_a_schedule_for_another_stage_says_that_it_does_not_fire_here_and_why(stack):
    declare(stack, schedule="@daily", stages=["prod"])
    why = 'this stack\'s Stage is "production", and the task\'s `stages` are "prod"'

    assert (row(stack).health, row(stack).next_due) == ("off", None)
    assert why in row(stack).status
    assert why in findings(stack, "stages")[0].message


def test_doctor_names_a_secret_that_an_http_task_lacks_without_reading_any(stack):
    stack.http_task("rates", "http://127.0.0.1:9/", headers={"X-Key": Secret("fx")})
    [finding] = findings(stack, "secrets")
    assert (finding.ok, '"fx"' in finding.message, "rates" in finding.message) == (
        False,
        True,
        True,
    )

    stack.set_secret("fx", "a-long-enough-value")
    stack.calls.clear()
    assert findings(stack, "secrets")[0].ok
    assert stack.count("secretsmanager", "get_secret_value") == 0


def test_tasks_whose_modules_will_not_import_come_first_with_one_problem_for_each_cause(stack):
    specs = {f"t{n:02}": TaskSpec(key=f"t{n:02}", module=f"tasks.m{n}") for n in range(30)}
    causes = ["No module named 'pandas'"] * 12 + ["SyntaxError: a", "SyntaxError: b"]
    broken = [BrokenModule(module=f"tasks.m{n}", error=e) for n, e in enumerate(causes, 16)]
    engine = stack.engine
    publish(engine, Catalog(tasks=specs))
    publish(engine, Catalog(tasks=dict(list(specs.items())[:16]), broken=tuple(broken)))
    stack.tick()

    seen = overview.overview(engine)
    assert [task.health for task in seen.tasks] == ["broken"] * 14 + ["new"] * 16
    assert len(seen.health.problems) == len(findings(stack, "modules")) == 3
    assert "so 12 tasks cannot run (t16, " in seen.health.problems[0].message
    [alert] = stack.alerts
    assert all(f"t{number}\n" in alert.message for number in range(16, 30))


def test_a_new_module_that_will_not_import_is_told_although_none_of_its_tasks_is_known(stack):
    engine = stack.engine
    publish(engine, Catalog(broken=(BrokenModule(module="tasks.new", error="SyntaxError: a"),)))
    stack.tick()
    assert "Module tasks.new will not import: SyntaxError: a" in stack.alerts[0].message


def test_errors_are_grouped_by_type_status_or_exit_code_and_never_by_their_words(stack):
    @stack.task("charge", owner="billing")
    def charge(run, name: str, final: bool = False):
        raise Fail(f"{name}: declined") if final else KeyError(name)

    for name in ("ann", "bob"):
        stack.run("charge", name=name)
        stack.run("charge", name=name, final=True)
    declare(stack)
    for error in (
        "GET https://example.com/a answered 503 Service Unavailable.",
        "GET https://example.com/b answered 503 Service Unavailable. The body begins: busy",
        "GET https://example.com/a answered 404 Not Found.",
        "The command exited with status 2.",
    ):
        acquisition(stack).finish(Outcome(state=State.FAILED, error=error))

    def counts(**only):
        return {g.kind: g.count for g in unresolved.by_error(stack.engine, **only).groups}

    assert counts(owner="billing") == {"KeyError": 2, "failed": 2}
    assert counts(task="invoices") == {"HTTP 503": 2, "HTTP 404": 1, "exit code 2": 1}


def test_a_row_keeps_both_a_failure_and_lateness_and_says_when_a_pause_is_the_cause(stack):
    declare(stack, "export", lock="db")
    declare(stack, lock="db", late_after="2m", does=fail)
    failed = stack.run("invoices")
    export = acquisition(stack, "export")
    stack.enqueue("invoices")
    work_for(stack, export, "3m")
    assert "ValueError: no" in row(stack).status
    assert "for the lock db" in row(stack).status

    stack.dismiss(failed)
    stack.pause("invoices")
    stack.advance("3m")

    assert "now waits for the pause to end" in row(stack).status


def test_a_pause_does_not_hide_the_error_of_a_retry(stack):
    declare(stack, retries=3, backoff="20m", does=fail)
    run = stack.run("invoices")
    stack.pause("invoices")

    assert (row(stack).health, row(stack).status_run) == ("paused", run.id)
    assert "ValueError: no" in row(stack).status


def test_one_owner_is_not_failed_by_the_broken_module_of_another(stack, cli):
    specs = {key: TaskSpec(key=key, module=f"tasks.{key}", owner=key) for key in ("web", "data")}
    broken = (BrokenModule(module="tasks.data", error="SyntaxError: a"),)
    stack.deploy()
    publish(stack.engine, Catalog(tasks=specs))
    publish(stack.engine, Catalog(tasks={"web": specs["web"]}, broken=broken))
    stack.tick()

    asked = [("--owner", "web"), ("web",), ("--owner", "data"), ()]
    assert [cli("status", *words).status for words in asked] == [0, 0, 1, 1]
    stack.outage("10m")
    assert cli("status", "web").status == 1


def test_a_dead_channel_is_a_problem_of_the_stack(stack, cli):
    stack.notify(Secret("slack"))
    declare(stack)
    stack.advance("2m")
    assert cli("status").status == 0

    [outbox] = stack.engine.table.outboxes(["slack"])
    stack.engine.table.save(outbox.failing("it answered 500", stack.now, in_secret=False))

    assert cli("status").status == 1
    [problem] = details.task_detail(stack.engine, "invoices").health.problems
    assert problem.message == findings(stack, "channels")[0].message


@pytest.mark.parametrize("waiter", ["due time", "one-off"])
def test_backfills_do_not_hide_a_run_that_is_late(stack, api, waiter):
    declare(stack, schedule="every 10m", overlap="queue", late_after="1m")
    stack.advance("3h1m")
    hold = acquisition(stack)

    def backfill(since, until):
        window = {"since": (stack.now - since).isoformat(), "until": until.isoformat()}
        assert api.post("/api/tasks/invoices/backfill", window | {"force": True}).status == 200

    backfill(timedelta(hours=2), stack.now - timedelta(hours=1))
    if waiter == "one-off":
        stack.enqueue("invoices", at=stack.now - timedelta(minutes=45))
        backfill(timedelta(minutes=30), stack.now)
        work_for(stack, hold, "3m")
    else:
        work_for(stack, hold, "10m20s")
        # It sorts after the due time, and has only just begun to wait.
        stack.enqueue("invoices", at=stack.now - timedelta(seconds=65))

    assert row(stack).health == "late"


def test_backfills_do_not_hide_a_retry_that_is_late(stack, api):
    declare(
        stack, schedule="*/10 0 * * *", late_after="5m", does=lambda r: r.scheduled_for.minute != 40
    )
    stack.advance("61m")
    hold = acquisition(stack)
    for span in (
        {"since": "2 hours ago", "until": "2030-01-07T00:30Z"},
        {"since": "2030-01-07T00:50Z"},
    ):
        assert api.post("/api/tasks/invoices/backfill", span | {"force": True}).status == 200

    stack.retry(*stack.runs("invoices", "failed"))
    work_for(stack, hold, "6m")

    assert row(stack).health == "late"


@pytest.mark.parametrize("ahead", ["retried due times", "retried one-offs", "backdated one-offs"])
def test_runs_that_go_first_do_not_hide_one_that_is_late_already(stack, ahead):
    declare(stack, schedule="0-59 0 * * *", late_after="5m")
    stack.pause("invoices")
    one_offs = [stack.enqueue("invoices") for _ in range(60)]
    for run in one_offs:
        operations.cancel(stack.engine, run.id)
    stack.advance("61m")
    stack.resume("invoices")
    hold = acquisition(stack)
    stack.enqueue("invoices")
    work_for(stack, hold, "7m")

    earlier = one_offs if "one-offs" in ahead else stack.runs("invoices", "skipped")
    for run in earlier:
        if "backdated" in ahead:
            stack.enqueue("invoices", at=run.scheduled_for)
        else:
            stack.retry(run)
        work_for(stack, hold, "1s")
    work_for(stack, hold, "2m")

    assert len(earlier) > 48
    assert (row(stack).health, [alert.kind for alert in stack.alerts]) == ("late", ["trouble"])


def test_format_1s_backfills_do_not_hide_a_late_one_off(stack, api, monkeypatch):
    declare(stack, schedule="* 0 6 1 *", late_after="5m")
    hold = acquisition(stack)
    with monkeypatch.context() as format_1:
        format_1.setattr("cronlatch.aws.table.index_keys._ticket", lambda run: run.ticket)
        api.post("/api/tasks/invoices/backfill", {"since": "2030-01-06"})
        stack.enqueue("invoices")
        work_for(stack, hold, "2m")

    work_for(stack, hold, "5m")

    assert (len(stack.runs("invoices")), row(stack).health) == (62, "late")


def test_a_one_off_is_late_behind_a_backfill_of_many_pages(stack, api, monkeypatch):
    monkeypatch.setattr("cronlatch.aws.table.indexes.PAGE", 20)
    declare(stack, schedule="* 0 * * *", late_after="5m")
    stack.advance("61m")
    hold = acquisition(stack)
    api.post("/api/tasks/invoices/backfill", {"since": "2 hours ago", "force": True})
    work_for(stack, hold, "6m")
    assert (len(stack.runs("invoices", "succeeded")), row(stack).health) == (0, "running")

    stack.enqueue("invoices")
    work_for(stack, hold, "7m")

    assert row(stack).health == "late"
    assert "has waited" in stack.alerts[-1].message


def test_runs_that_wait_for_a_rate_say_so_and_when_the_next_starts(stack, api, cli):
    declare(stack, rate="2/m")
    *_, last = [stack.enqueue("invoices") for _ in range(4)]
    turn = stack.now + timedelta(seconds=30)
    stack.advance("10s")

    assert row(stack).status == "Succeeded 10s ago. Runs are waiting for a rate of 2/m."
    assert abs(row(stack).next_due - turn) < timedelta(seconds=0.1)
    assert api.get("/api/tasks/invoices").json["locks"][0]["next_turn"]
    assert "a rate allows the next start at" in cli("show", "invoices").out
    assert "A rate allows the next start in" in cli("show", last.id).out

    stack.advance("81s")
    assert (row(stack).status, row(stack).next_due) == ("Succeeded just now.", None)


def test_the_next_turn_follows_a_raised_rate_and_another_tasks_rate(stack):
    declare(stack, "export", lock="partner", rate="1/d")
    declare(stack, lock="partner", rate="5/s")
    stack.enqueue("export")
    stack.advance("1s")
    waiting = [stack.enqueue("export"), stack.enqueue("invoices")]
    stack.advance("1m")
    assert row(stack).status == "Runs are waiting for a rate of 1/d."

    declare(stack, "export", lock="partner", rate="6/h")
    stack.advance("2m")
    expected = row(stack, "export").next_due
    stack.advance("10m")

    assert abs(stack.refresh(waiting[0]).started_at - expected) < timedelta(seconds=1)


def test_a_due_time_that_waits_for_a_rate_is_the_next_run(stack):
    declare(stack, schedule="*/10 * * * *", rate="4/h")
    stack.advance("21m")

    assert abs(row(stack).next_due - stack.now - timedelta(minutes=4)) < timedelta(seconds=0.1)
    assert "a rate of 4/h" in row(stack).status


def test_the_turn_of_one_of_many_locks_is_not_the_tasks_next_run(stack):
    stack.task("invoices", lock="shop/{shop}", rate="1/h")(lambda run, shop: None)
    for shop, delay in [("a", "0s"), ("a", "0s"), ("b", "5m")]:
        last = stack.enqueue("invoices", {"shop": shop}, delay=delay)
    stack.advance("1m")

    assert row(stack).next_due <= last.not_before
    assert "a rate of 1/h" in row(stack).status


def test_the_list_does_not_guess_about_a_task_that_it_has_not_looked_up(stack, monkeypatch):
    monkeypatch.setattr("cronlatch.views.schedules.TASKS_ASKED", 1)
    for key in ("archive", "invoices", "reports"):
        declare(stack, key)
    for number in range(60):
        stack.schedule("reports", f"customer-{number}", "@hourly")

    words = [task.schedule_in_words for task in overview.overview(stack.engine).tasks]

    assert words == ["On demand", "None declared", "Made at run time"]


@pytest.mark.parametrize("sooner", [0, 60])
def test_a_task_with_run_time_schedules_is_not_on_demand(stack, sooner):
    for key in ("invoices", "reports", "other"):
        declare(stack, key)
    for number in range(sooner):
        stack.schedule("reports", f"customer-{number}", "@hourly")
    stack.schedule("invoices", "customer-7", "@daily")

    assert row(stack).schedule_in_words == "Made at run time"
    assert row(stack, "other").schedule_in_words == "On demand"

    stack.unschedule("invoices", "customer-7")
    assert row(stack).schedule_in_words == "On demand"
