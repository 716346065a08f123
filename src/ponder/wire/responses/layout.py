"""Where a Responses request goes, and what in it the effort touches."""

from ponder.core.paths import JsonObject
from ponder.core.target import Target
from ponder.wire.dialect import Layout
from ponder.wire.frames import Splitter, SseSplitter

LAYOUT = Layout(
    levels=("reasoning.effort", "reasoning_effort"),
    switches=("reasoning.enabled", "thinking.type", "enable_thinking", "chat_template_kwargs.enable_thinking"),
    budgets=("reasoning.max_tokens", "thinking_token_budget", "reasoning_budget_tokens", "thinking_budget_tokens"),
    caps=("max_output_tokens",),
    sampling=("temperature", "top_p", "top_logprobs"),
    tools="tools",
    entry_path="input[].reasoning.effort",
    forwarded_headers=("openai-beta",),
)


def route(target: Target, stream: bool) -> str:
    return "/responses"


def splitter() -> Splitter:
    return SseSplitter()


def forces_tool(body: JsonObject) -> bool:
    choice = body.get("tool_choice")
    if isinstance(choice, dict):
        return choice.get("type") != "allowed_tools" or choice.get("mode") == "required"
    return choice == "required"


def without_thinking_options(body: JsonObject) -> JsonObject:
    """A summary may be asked for at any effort, `none` included."""
    return body


def with_placeholder_thinking(body: JsonObject, target: Target) -> JsonObject:
    return body


def continuation(body: JsonObject, thinking: str, target: Target) -> JsonObject | None:
    return None
