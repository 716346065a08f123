"""The effort that a client asked for in its dialect's own fields."""

from msgspec import Struct

from ponder.core.levels import Effort, effort_named, parse_effort
from ponder.core.paths import Fields, JsonObject, read_path
from ponder.wire.dialect import ClientDialect, Layout

_OFF_WORDS = ("disabled", "between_tools")
_ON_WORDS = ("enabled", "adaptive")


class Asked(Struct, frozen=True):
    fields: Fields = {}
    entries: tuple[str, ...] = ()  # the words of the effort entries inside the history
    effort: Effort | None = None
    budget: int | None = None
    unread: tuple[str, object] | None = None  # a level field, and its value that is no word of ponder's

    def check(self) -> None:
        """Refuses an unknown word. A number, or the verb `default`, is the provider's to judge."""
        if self.unread and not isinstance(self.unread[1], int | float):
            parse_effort(self.unread[1], self.unread[0])


NOTHING_ASKED = Asked()


def read_asked(dialect: ClientDialect, body: JsonObject) -> Asked:
    layout = dialect.LAYOUT
    fields, entries = effort_fields(body, layout), tuple(dialect.effort_entries(body))
    if not (fields or entries):
        return NOTHING_ASKED
    levels = [(layout.entry_path, entries[-1])] if entries else []
    levels += [(path, fields[path]) for path in layout.levels if path in fields]
    switches = [effort_of(fields[path]) for path in layout.switches if path in fields]
    budgets = [tokens for path in layout.budgets if type(tokens := fields.get(path)) is int]
    level = effort_of(levels[0][1]) if levels else None
    budget = next((tokens for tokens in budgets if tokens > 0), None)
    if "off" in switches or (0 in budgets and level is None):
        return Asked(fields, entries, "off")
    if levels and level is None:
        return Asked(fields, entries, None, budget, levels[0])
    return Asked(fields, entries, level or ("on" if budget or "on" in switches else None), budget)


def effort_of(value: object) -> Effort | None:
    if value in _OFF_WORDS:
        return "off"
    return "on" if value in _ON_WORDS else effort_named(value)


def effort_fields(body: JsonObject, layout: Layout) -> Fields:
    present = (path for head, path in layout.effort_paths if head in body)
    return {path: value for path in present if (value := read_path(body, path)) is not None}
