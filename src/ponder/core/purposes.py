"""Background calls take their effort from this table, whatever the layers say. The config adds and overrides rows."""

from ponder.core.levels import Effort

SHIPPED_PURPOSES: dict[str, Effort] = {
    "title": "low",
    "routing": "low",
    "feed": "low",
    "insights": "low",
    "memory": "low",
    "caption": "low",
    "ocr": "low",
    "summary": "low",
    "translation": "low",
    "compaction": "low",
    "rewrite": "low",
    "plan": "medium",
    "replan": "medium",
    "skill": "medium",
    "llm_prompt": "native",
    "rem": "native",
    "deep": "native",
    "lucid": "native",
}
