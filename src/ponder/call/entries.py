"""Effort entries inside the history: a change of level that keeps the prompt cache."""

from msgspec.structs import replace

from ponder.call.asked import Asked, effort_of
from ponder.core.choice import Choice
from ponder.core.levels import Level, is_level, lower_of
from ponder.core.paths import Fields, JsonObject, with_path
from ponder.core.plan import Plan, plan
from ponder.core.profile import Profile
from ponder.core.receipt import Notes
from ponder.wire.dialect import ClientDialect


def with_entries(
    body: JsonObject, dialect: ClientDialect, made: Plan, asked: Asked, choice: Choice, profile: Profile, notes: Notes
) -> JsonObject:
    """`body` has the plan's level at the top. `asked` is empty unless the client's own entries are in `body`."""
    path = profile.level_path or ""
    current = made.fields.get(path) if profile.per_message and made.thinks else None
    if not isinstance(current, str):
        if asked.entries:
            notes.add("entries_removed", "the effort entries inside the history were removed")
            return dialect.rewrite_effort_entries(body, lambda _: None)
        return body

    def word_for(level: Level) -> str | None:
        fields: Fields = plan(replace(choice, wanted=level, strict=False, budget=None), profile).fields
        return fields.get(path) if level != "off" else None

    def clamped(word: object) -> str:
        level = effort_of(word)
        return (word_for(lower_of(level, choice.ceiling)) if is_level(level) else None) or current

    if asked.entries and choice.from_body:
        body = dialect.rewrite_effort_entries(body, clamped)
        return with_path(body, path, clamped(asked.fields[path])) if path in asked.fields else body
    if asked.entries and choice.requested != "auto":
        return dialect.rewrite_effort_entries(body, lambda _: current)
    if asked.entries:
        body = dialect.rewrite_effort_entries(body, lambda _: None)
    words = {level: word_for(level) for level in set(choice.earlier)}
    return _with_changes(body, dialect, path, [*(words[level] for level in choice.earlier), current], notes)


def _with_changes(
    body: JsonObject, dialect: ClientDialect, path: str, words: list[str | None], notes: Notes
) -> JsonObject:
    """`words` has one word for each human turn, and None for a turn that ran with thinking off."""
    if len(set(words)) == 1 or len(turns := dialect.human_turns(body)) != len(words):
        return body
    # Off cannot be an entry, and has already cost the cache, so the run starts anew after it.
    start = max((at + 1 for at, word in enumerate(words) if word is None), default=0)
    changes = {turns[at].index: str(words[at]) for at in range(start + 1, len(words)) if words[at] != words[at - 1]}
    if not changes or (changed := dialect.add_effort_entries(body, changes)) is body:
        return body
    notes.add("in_history", "the level went inside the history, to keep the prompt cache")
    return with_path(changed, path, words[start])
