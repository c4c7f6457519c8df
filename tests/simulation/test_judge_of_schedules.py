"""Take away a safeguard of run-time schedules, and the judge names the promise that broke."""

import pytest

from cronlatch.engine.lock import acquire
from cronlatch.engine.schedules import changing
from cronlatch.model.schedules import advancing
from tests.simulation.judge import breaches
from tests.simulation.world import World

# The first three have a slow task that skips, with schedules.
SEEDS = (28, 18, 25, 7, 14, 8, 2, 3, 5, 6, 12, 15)


def change_without_planning_first(monkeypatch):
    monkeypatch.setattr(changing, "_had_to_plan", lambda *_: False)


def take_any_body_for_a_repeat(monkeypatch):
    monkeypatch.setattr(changing, "_terms", lambda own: own.key)


def leave_the_runs_of_a_deleted_schedule(monkeypatch):
    monkeypatch.setattr(changing, "_withdraw_runs", lambda *_: None)


def forget_unfinished_runs(monkeypatch):
    monkeypatch.setattr(advancing._Admission, "unfinished_at", lambda *_: [])


def pass_earlier_runs(monkeypatch):
    monkeypatch.setattr(acquire._Acquisition, "_unfinished_before", lambda *_: None)


@pytest.mark.parametrize(
    ("remove", "check"),
    [
        (change_without_planning_first, "each_due_time_of_a_schedule_is_recorded_once"),
        (take_any_body_for_a_repeat, "a_schedule_is_as_it_was_last_asked_for"),
        (leave_the_runs_of_a_deleted_schedule, "nothing_starts_after_a_delete"),
        (forget_unfinished_runs, "a_schedule_does_not_overlap_itself"),
        (pass_earlier_runs, "a_schedules_runs_go_one_by_one_in_order"),
    ],
)
def test_a_missing_safeguard_is_noticed(monkeypatch, remove, check):
    remove(monkeypatch)
    assert any(check in breaches(World(seed).play()) for seed in SEEDS)
