"""The three pages: all tasks, one task, one run."""

import re
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from cronlatch.aws.telemetry import log_url
from cronlatch.engine.context import Engine
from cronlatch.engine.lookup import find_task
from cronlatch.errors import Invalid
from cronlatch.model.health import Health
from cronlatch.model.runs import TROUBLE, UNFINISHED
from cronlatch.model.wording import describe_run, describe_skip
from cronlatch.text.times import find_zone, format_for_page
from cronlatch.views import details, history, overview
from cronlatch.views.overview import TaskSummary
from cronlatch.web.dashboard.actions import run_form
from cronlatch.web.dashboard.chart import duration_chart
from cronlatch.web.dashboard.rendering import render
from cronlatch.web.dashboard.timeline import left_out, timeline
from cronlatch.web.request import Request
from cronlatch.web.responses import Response
from cronlatch.web.routing import Routes

TASKS_PER_PAGE = 100
RUNS_PER_PAGE = 30
LONGEST_FILTER = 600  # more than a run's key
# Seconds between refreshes. Each is an invocation and a few reads.
CALM, BUSY = 10, 2
SOON = timedelta(seconds=CALM)

ALL = ""  # the tab, which leaves out removed tasks
HISTORY_TABS = {
    "All": "",
    "Trouble": ",".join(sorted(TROUBLE)),
    "Succeeded": "succeeded",
    "Skipped": "skipped",
    "Cancelled": "cancelled",
    "Active": ",".join(sorted(UNFINISHED)),
    "To come": "scheduled",
}

routes = Routes[Engine]()


@routes.on("GET", "/")
def tasks_page(engine: Engine, request: Request) -> Response:
    seen = overview.overview(engine, show_time=partial(format_for_page, now=engine.clock.now()))
    query = read_query(request, "q", "health", "owner", "page")
    query["owner"] = query["owner"].lower()
    owned = [task for task in seen.tasks if query["owner"] in ("", task.owner)]
    words = query["q"].casefold().split()
    found = [t for t in owned if all(w in f"{t.key} {t.description}".casefold() for w in words)]
    tasks = [task for task in found if query["health"] in _tabs_of(task)]
    pages = max(1, -(-len(tasks) // TASKS_PER_PAGE))
    page = min(pages, int(query["page"]) if re.fullmatch("[1-9][0-9]{0,5}", query["page"]) else 1)
    counts = Counter(tab for task in found for tab in _tabs_of(task))
    return render(
        request,
        "tasks.html",
        **frame(engine, CALM),
        health=seen.health,
        tasks=tasks[(page - 1) * TASKS_PER_PAGE : page * TASKS_PER_PAGE],
        # The chosen tab stays when it is empty, or its filter would be hidden.
        counts={tab: counts[tab] for tab in Health if counts[tab] or tab == query["health"]},
        listed=counts[ALL],
        everything=len(seen.tasks),
        total=sum(ALL in _tabs_of(task) for task in owned),
        troubled=sum(task.health.is_trouble for task in owned),
        unresolved=sum(task.unresolved for task in owned),
        more_unresolved=any(task.more_unresolved for task in owned),
        owners=sorted({task.owner for task in seen.tasks if task.owner}),
        query=query,
        page=page,
        pages=pages,
    )


@routes.on("GET", "/tasks/{task}")
def task_page(engine: Engine, request: Request, task: str) -> Response:
    now = engine.clock.now()
    detail = details.task_detail(engine, task, show_time := partial(format_for_page, now=now))
    query = read_query(request, "state", "since", "until", "key", "arg")
    zone, wanted, error = find_zone(detail.spec.timezone), history.Filter(), ""
    removed = _is_removed(engine, detail.summary)
    try:
        wanted = history.Filter.parse(query, now, detail.spec, gone=removed)
        page = _history(engine, task, wanted, **read_query(request, "cursor", "before"))
    except Invalid as invalid:
        page, error = history.Page([], None), str(invalid)
    return render(
        request,
        "task.html",
        400 if error else 200,
        **frame(engine, CALM),
        detail=detail,
        health=detail.health,
        zone=zone,
        timezone=detail.spec.timezone,
        removed=removed,
        history=page,
        wanted=wanted,
        describe=partial(describe_run, now=now, zone=zone, show_time=show_time),
        describe_skip=partial(describe_skip, latest=detail.last_pause),
        chart=duration_chart(page.runs, detail.health.now),
        tabs=HISTORY_TABS,
        query=query,
        error=error,
        run_form=run_form(engine, detail.spec),
    )


@routes.on("GET", "/runs/{run_id}")
def run_page(engine: Engine, request: Request, run_id: str) -> Response:
    now = engine.clock.now()
    detail = details.run_detail(engine, run_id, partial(format_for_page, now=now))
    run, task = detail.run, engine.table.task(detail.run.task)
    idle = not (run.ended or run.executing)
    held_by_pause = idle and engine.table.status(run.task).is_paused(now)
    moving = not (run.ended or held_by_pause) and run.not_before - now < SOON
    return render(
        request,
        "run.html",
        **frame(engine, BUSY if moving else CALM),
        detail=detail,
        zone=find_zone(detail.timezone),
        removed=bool(task and task.removed_at),
        held_by_pause=held_by_pause,
        timeline=timeline(run),
        left_out=left_out(run),
        log_urls={
            attempt.number: log_url(engine.settings, attempt.place.log_stream)
            for attempt in run.attempts
        },
    )


def _tabs_of(task: TaskSummary) -> set[str]:
    """Trouble outranks a pause, but whoever looks for paused tasks wants them all."""
    if task.health is Health.REMOVED:
        return {task.health}
    return {ALL, task.health, Health.PAUSED} if task.pause else {ALL, task.health}


def _is_removed(engine: Engine, task: TaskSummary) -> bool:
    if task.health.is_trouble:  # which outranks that too
        return bool(find_task(engine, task.key).removed_at)
    return task.health is Health.REMOVED


def _history(
    engine: Engine, task: str, wanted: history.Filter, *, cursor: str, before: str
) -> history.Page:
    if wanted.states == UNFINISHED and not wanted.reaches_ahead:
        # A run that awaits its retry is active, and one that is not yet due is not.
        wanted = replace(wanted, until=engine.clock.now())
    if before:
        return history.page_before(engine, task, wanted, limit=RUNS_PER_PAGE, cursor=before)
    return history.page(engine, task, wanted, limit=RUNS_PER_PAGE, cursor=cursor or None)


def read_query(request: Request, *names: str) -> dict[str, str]:
    """Other names are ignored, since mail and chat programs add their own to a link."""
    return {name: request.query.get(name, "").strip()[:LONGEST_FILTER] for name in names}


def frame(engine: Engine, refresh: int) -> dict[str, Any]:
    return {"settings": engine.settings, "now": engine.clock.now(), "refresh": refresh}
