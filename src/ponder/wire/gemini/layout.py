"""Where a Gemini request goes, and what in it the effort touches."""

from urllib.parse import quote, urlsplit

from ponder.core.paths import JsonObject, read_path, without_path
from ponder.core.target import Target
from ponder.wire.dialect import Layout
from ponder.wire.frames import Splitter, SseSplitter

_THINKING = "generationConfig.thinkingConfig"

LAYOUT = Layout(
    levels=(f"{_THINKING}.thinkingLevel",),
    budgets=(f"{_THINKING}.thinkingBudget",),
    caps=("generationConfig.maxOutputTokens",),
    sampling=("generationConfig.temperature", "generationConfig.topP", "generationConfig.topK"),
    tools="tools",
)


def route(target: Target, stream: bool) -> str:
    """Google's SDK takes the bare host and adds the version, while a Vertex address has its own."""
    version = "" if urlsplit(target.provider.base_url or "").path.strip("/") else "/v1beta"
    model = quote(target.model.removeprefix("models/"), safe="@")
    return f"{version}/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"


def splitter() -> Splitter:
    return SseSplitter()


def forces_tool(body: JsonObject) -> bool:
    return bool(read_path(body, "toolConfig.functionCallingConfig.mode") == "ANY")


def without_thinking_options(body: JsonObject) -> JsonObject:
    """Vertex refuses `includeThoughts` beside a budget of 0. With no budget at all, most models still think."""
    is_off = read_path(body, f"{_THINKING}.thinkingBudget") == 0
    return without_path(body, f"{_THINKING}.includeThoughts") if is_off else body


def continuation(body: JsonObject, thinking: str, target: Target) -> JsonObject | None:
    return None
