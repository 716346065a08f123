"""From what the table and the rules say of a model to its profile."""

from collections.abc import Collection

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ponder.catalog.rules import Facts
from ponder.catalog.table import Row
from ponder.core.levels import THINKING_LEVELS, Level
from ponder.core.paths import Fields
from ponder.core.profile import Profile


class _Traits(Struct, frozen=True, kw_only=True):
    """The facts that are no field of a profile, but decide which of the provider's controls a model has."""

    dormant: bool = False
    efforts: tuple[str, ...] | None = None
    toggle: bool = False
    usual: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    switch_on: Fields = {}
    switch_off: Fields | None = None
    prefix: str = ""
    opens_in_prompt: bool = False


def row_facts(row: Row) -> Facts:
    facts: Facts = {"context": row.context, "max_tokens": row.max_tokens, "price": row.price}
    if not row.thinks:
        return facts | {"dormant": True, "thinks_unset": False}
    # A row without a control may only mean that nobody checked, so it takes nothing from the rules.
    if row.efforts or row.toggle:
        facts |= {"dormant": False, "efforts": row.efforts.split()}
    return facts | {"toggle": True} if row.toggle else facts


def assembled(facts: Facts) -> Profile:
    traits = msgspec.convert(facts, _Traits)
    wire = msgspec.convert({key: facts[key] for key in facts.keys() - _Traits.__struct_fields__}, Profile)
    wire = replace(wire, replay_field=wire.replay_field or None)  # TOML has no null
    if traits.dormant:
        return without_controls(replace(wire, known=True))
    return _under(traits.prefix, _controlled(wire, traits))


def levels_among(words: Collection[object], without: Collection[str] = ()) -> tuple[Level, ...]:
    return tuple(level for level in THINKING_LEVELS if level in words and level not in without)


def without_controls(profile: Profile) -> Profile:
    return replace(
        profile, accepts=(), levels={}, on={}, off=None, budget=None, show={}, default_level=None, per_message=False
    )


def _controlled(wire: Profile, traits: _Traits) -> Profile:
    """`wire` holds every control that the provider has; this keeps those that the model has too."""
    words = traits.efforts or ()
    accepts = levels_among(words, traits.without)
    stops = traits.toggle or "none" in words
    off = {wire.level_path: "none"} if wire.off is None and wire.level_path else wire.off
    if accepts or (wire.budget and wire.budget.ladder):
        return replace(wire, known=True, accepts=accepts, off=off if stops else None)
    if stops and (on := traits.switch_on or wire.on):
        return replace(wire, known=True, on=on, off=traits.switch_off or off)
    return replace(wire, accepts=levels_among(traits.usual, traits.without), off=off)


def _under(prefix: str, profile: Profile) -> Profile:
    if not prefix:
        return profile

    def moved(fields: Fields) -> Fields:
        return {prefix + path: value for path, value in fields.items()}

    budget = profile.budget
    return replace(
        profile,
        level_path=profile.level_path and prefix + profile.level_path,
        on=moved(profile.on),
        off=profile.off and moved(profile.off),
        show=moved(profile.show),
        budget=budget and replace(budget, path=prefix + budget.path, switch=moved(budget.switch)),
    )
