"""Recognises a complaint about past thinking."""

import re
from typing import Literal

Replay = Literal["missing", "altered", "unwanted"]

_PAST_THINKING = re.compile(
    r"\breasoning (?:content|details|items?|text|blocks?|signature)\b|\bthought ?signatures?\b|\bredacted thinking\b"
    r"|\bthinking (?:blocks?\b(?! binding)|signature|content\b|parts?\b)|\bencrypted (?:content|reasoning)\b"
    r"|\btype reasoning\b|\bid rs \w|\bitem rs \w|\bexpected thinking\b|\bcontent \w{0,5} ?thinking\b"
    r"|\b(?:messages|input|contents) \d++ (?:\w++ ){0,4}(?:reasoning|thinking|thought|signature|summary)\b(?! effort)"
    r"|\b(?:assistant|messages \d)\b[^.]{0,100}"
    r"\b(?:property|field|contain|be|tag|variant) (?:reasoning|thinking)\b(?! effort)"
    r"|\bsignature\b[^.]{0,40}\b(?:thinking|reasoning)\b|思考(?:内容|块|签名)|思维链内容"
)
_VERDICTS: tuple[tuple[Replay, re.Pattern[str]], ...] = (
    ("altered", re.compile(r"following item|(?:signature|thinking|summary) ?: field required|must contain thinking")),
    (
        "missing",
        re.compile(
            r"\bmissing\b|\b(?:pass|sent|send)\w*+ (?:\w++ )?back|\bexpected thinking"
            r"|must (?:start|begin) with|\blacks\b"
            r"|without its required|\b(?:is|are|field) required|\brequires? (?:\w++ ){0,3}(?:reasoning|thought)"
            r"|must be (?:preserved|included|provided|present|returned)|缺少|缺失|回传|传回"
        ),
    ),
    (
        "unwanted",
        re.compile(
            r"unsupported|\bnot (?:\w++ )?(?:support|permit|allow|accept|contain|include|expect)|\bextra\b|unknown"
            r"|unrecogni[sz]ed|unexpected|additional propert|cannot contain|does not match any|不支持|不允许"
        ),
    ),
)


def past_thinking_at(words: str) -> int | None:
    found = _PAST_THINKING.search(words)
    return found.start() if found else None


def replay_fault(words: str) -> Replay:
    return next((verdict for verdict, pattern in _VERDICTS if pattern.search(words)), "altered")
