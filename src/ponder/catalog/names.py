"""The many spellings of one model's id."""

import re

_SEPARATOR = re.compile(r"[._:@ ]|(?<=\d)p(?=\d)")
_PREFIX = re.compile(r"^(?:[a-z-]+\.)+(?=[a-z])")
_SUFFIX = re.compile(r"(?:[-@]\d{8}|-\d{4}-\d\d-\d\d)?(?:-v1|-v?\d:\d)?(?:[:@][a-z]+|\[\w+\])?$")
_LONGEST = 200


def spelled(model: str) -> str:
    """What rules match: the id's last segment in lower case, with `-` for every separator, as in `glm-5-3`."""
    return _SEPARATOR.sub("-", _last_segment(model))


def stem(model: str) -> str:
    """The id without its region, vendor, date, revision or routing tag."""
    return _SEPARATOR.sub("-", _SUFFIX.sub("", _PREFIX.sub("", _last_segment(model)), count=1))


def _last_segment(model: str) -> str:
    return model.rpartition("/")[2][:_LONGEST].strip().lower()
