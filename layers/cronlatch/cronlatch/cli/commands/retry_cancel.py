"""`cronlatch retry`, `cancel` and `dismiss`: for runs named by id, or found by filters."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Literal

import typer

from cronlatch.cli import listing
from cronlatch.cli.client import Client, connect
from cronlatch.cli.listing import Document
from cronlatch.cli.options import (
    Argument,
    DryRun,
    ErrorKind,
    Everything,
    Json,
    Note,
    Owner,
    Since,
    StackOption,
    States,
    Unresolved,
    Until,
    Yes,
    complete_task,
)
from cronlatch.cli.output import bulk, layout
from cronlatch.cli.output.terminal import print_json, say
from cronlatch.errors import Invalid, Unavailable
from cronlatch.model.execution import State
from cronlatch.model.runs import TROUBLE, UNFINISHED
from cronlatch.model.wording import parse_states

Action = Literal["retry", "cancel", "dismiss"]
Found = tuple[str, str, str, str, str]  # a run's due time, id, version, task and state

RUNS_PER_CALL = 50
_USUAL = {"retry": {State.FAILED, State.TIMED_OUT, State.CRASHED}, "cancel": UNFINISHED}
_POSSIBLE = {
    "retry": set(State) - UNFINISHED - {State.SUCCEEDED},
    "cancel": UNFINISHED,
    "dismiss": TROUBLE,
}
_DONE = {"retry": "Retrying", "cancel": "Cancelled", "dismiss": "Dismissed"}

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[RUN|TASK]...",
        help="Run ids; or task keys and globs, to search their runs.",
        autocompletion=complete_task,
        show_default=False,
    ),
]


def _command(action: Action, description: str) -> Callable[..., None]:
    def command(
        names: Names = None,
        everything: Everything = False,
        state: States = None,
        since: Since = None,
        until: Until = None,
        arg: Argument = None,
        unresolved: Unresolved = False,
        error: ErrorKind = None,
        owner: Owner = None,
        note: Note = "",
        dry_run: DryRun = False,
        yes: Yes = False,
        stack: StackOption = None,
        as_json: Json = False,
    ) -> None:
        client, words = connect(stack), [name.strip() for name in names or ()]
        if not (words or everything or owner):
            raise Invalid(f"Name the runs to {action}, or their tasks, or give --all.")
        narrowed = everything or state or since or until or arg or unresolved or error or owner
        if any(map(listing.is_run_id, words)):
            if not all(map(listing.is_run_id, words)) or narrowed:
                raise Invalid("Give either run ids alone, or tasks with filters.")
            ids, seen = list(dict.fromkeys(map(str.lower, words))), {}
        else:
            unresolved = unresolved or bool(error) or action == "dismiss"
            states = _states(action, state, unresolved=unresolved)
            filters = {"state": states, "since": since, "until": until, "arg": arg}
            if words and everything:
                raise Invalid("Name the tasks, or give --all, but not both.")
            if unresolved:
                runs = listing.unresolved(client, words, owner, filters | {"kind": error})
                with bulk.progress("Searching"):
                    found = [_found(run) for run in runs]
            else:
                found = _search(client, action, words, owner, filters)
            ids = _count(found, states, "unresolved run" if unresolved else "run")
            if action == "cancel":
                ids.reverse()  # or each would make way for the next to start
            seen = {run[1]: run[2] for run in found}  # someone else may act while this asks
            if ids and not dry_run:
                bulk.confirm(f"{action.title()} {layout.counted(len(ids), 'run')}?", yes=yes)

        if not dry_run:
            _report(action, _apply(client, action, ids, seen, note), as_json=as_json)
        elif as_json:
            print_json([{"id": run_id} for run_id in ids])
        elif ids:
            print(*ids, sep="\n")

    command.__doc__ = description
    return command


retry = _command(
    "retry", "Give ended runs another attempt: by default, those failed, timed out or crashed."
)
cancel = _command("cancel", "Stop runs that are running, and drop those that have not started.")
dismiss = _command("dismiss", "Resolve runs that ended badly, without running them again.")


def _states(action: Action, words: list[str] | None, *, unresolved: bool) -> list[State]:
    usual = _POSSIBLE[action] & (TROUBLE | UNFINISHED) if unresolved else _USUAL[action]
    states = parse_states(words or ()) or usual
    if wrong := sorted(states - _POSSIBLE[action]):
        possible = ", ".join(sorted(_POSSIBLE[action]))
        raise Invalid(f"You cannot {action} a {wrong[0]} run. Choose from {possible}.")
    return sorted(states)


def _search(
    client: Client, action: Action, words: list[str], owner: str | None, filters: Document
) -> list[Found]:
    def search(task: Document) -> list[Found]:
        runs = if_it_fits(listing.history(client, task["key"], filters))
        # Whoever dismissed a run has decided that its work is not to be done.
        return [_found(run) for run in runs if not listing.was_dismissed(run)]

    tasks = listing.choose_tasks(client, words, everything=not words, owner=owner)
    if action == "retry":
        # Only their own servers can start these, which whoever names one will be told.
        tasks = [t for t in tasks if t["kind"] != "external" or t["key"] in words]
    with listing.across_tasks(len(tasks), filters) as if_it_fits:
        return [run for each in bulk.for_each("Searching", tasks, search) for run in each]


def _found(run: Document) -> Found:
    return run["scheduled_for"], run["id"], run["version"], run["task"], run["state"]


def _count(found: list[Found], states: list[State], noun: str) -> list[str]:
    """All are found before any is touched, so that one which fails again is not found twice."""
    for (task, state), count in sorted(Counter(run[3:] for run in found).items()):
        say(f"{task}: {layout.counted(count, f'{state} run')}")
    if not found:
        say(f"No {noun} matches. The states searched were {', '.join(states)}.")
    return list(dict.fromkeys(run[1] for run in sorted(found)))


def _apply(
    client: Client, action: Action, ids: list[str], seen: dict[str, str], note: str
) -> list[Document]:
    results: list[Document] = []
    with bulk.progress(action.title(), len(ids)) as advance:
        for start in range(0, len(ids), RUNS_PER_CALL):
            batch = ids[start : start + RUNS_PER_CALL]
            body = {"runs": batch, "seen": {x: seen[x] for x in batch if x in seen}, "note": note}
            try:
                results += client.post(f"/api/{action}", body)["results"]
            except Unavailable as error:
                done = f"{start:,} of {len(ids):,} were done, and up to {len(batch)} more may be."
                raise Unavailable(f"{error} {done}") from error
            advance(len(batch))
    return results


def _report(action: Action, results: list[Document], *, as_json: bool) -> None:
    refused = [result for result in results if "error" in result]
    states = Counter(result["state"] for result in results if "error" not in result)
    if as_json:
        print_json(results)
    else:
        for result in refused:
            say(f"cronlatch: {result['message']}")
        if stopping := states.pop("running", 0) if action == "cancel" else 0:
            print(f"Asked {layout.counted(stopping, 'running run')} to stop.")
        if states:
            print(f"{_DONE[action]} {layout.counted(states.total(), 'run')}.")
    if refused:
        raise typer.Exit(1)
