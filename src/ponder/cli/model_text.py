"""A profile in a few words."""

from ponder.core.profile import Profile


def accepted(profile: Profile) -> str:
    if profile.dormant:
        return "no effort control"
    if not profile.known:
        return "unknown"
    if not (profile.has_levels or profile.ladder):
        return "on" if profile.off is None else "off, on"
    return ", ".join(profile.offered())


def known_from(profile: Profile) -> str:
    return f"from {', '.join(profile.sources)}" if profile.sources else "in no catalog"
