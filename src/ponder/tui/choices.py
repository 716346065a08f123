"""What each picker offers. Choosing a row runs its command, as if it had been typed."""

from collections.abc import Sequence

from msgspec import Struct

from ponder.tui.records import Agent, Model, Session, Summary
from ponder.tui.words import ago


class Row(Struct, frozen=True):
    command: str
    label: str
    about: str = ""
    current: bool = False
    enabled: bool = True


class Choices(Struct, frozen=True):
    title: str
    rows: list[Row]
    note: str | None = None
    search: str | None = None  # the placeholder of the box that filters the rows; None: there is no box
    free_command: str | None = None  # takes a name that is typed and not listed


def efforts(session: Session) -> Choices:
    picker = session.state.routing.picker
    rows = []
    for option in picker.options:
        differs = option.value not in ("inherit", "on") and option.becomes not in (None, option.value)
        about = f"Runs as {option.becomes}" if differs else option.about
        reason = "" if option.reason == picker.note else option.reason
        shown = about if option.enabled else reason or ""
        rows.append(Row(f"/effort {option.value}", option.label, shown, option.selected, option.enabled))
    return Choices("Effort for this chat", rows, picker.note)


def models(session: Session, found: Sequence[Model]) -> Choices:
    rows = [
        Row(f"/model {each.id}", each.id + (f" ({each.alias})" if each.alias else ""), _accepts(each), is_current)
        for each in found
        for is_current in [each.id == session.state.model]
    ]
    default = Row("/model reset", "Default", "The agent's, yours or the host's")
    note = None if found else "No provider lists a model. Set a key such as ANTHROPIC_API_KEY, or start Ollama."
    return Choices("Model", [default, *rows], note, "Search, or type provider/model", "/model")


def agents(session: Session, found: Sequence[Agent]) -> Choices:
    rows = [Row("/agent reset", "No agent", current=session.agent is None)]
    for agent in found:
        about = " · ".join(filter(None, (agent.routing.standing.model, agent.routing.standing.level)))
        rows.append(Row(f"/agent {agent.name}", agent.name, about, agent.name == session.agent))
    return Choices("Agent", rows, None if found else "The config has no agents.", "Search")


def sessions(session: Session, found: Sequence[Summary]) -> Choices:
    rows = [Row("/new", "New session")]
    for each in found:
        facts = ("answering" if each.running else ago(each.updated), f"{each.message_count} messages", each.agent)
        about = " · ".join(filter(None, facts))
        rows.append(Row(f"/sessions {each.id}", each.title or each.id, about, each.id == session.id))
    return Choices("Sessions", rows, search="Search")


def _accepts(model: Model) -> str:
    return "unknown" if model.effort_unknown else " ".join(model.effort_levels) or "no effort control"
