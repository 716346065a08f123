"""Where a Chat body keeps what the effort touches."""

from ponder.core.paths import JsonObject, read_path, without_path
from ponder.core.target import Target
from ponder.wire.dialect import Layout
from ponder.wire.frames import Splitter, SseSplitter

LAYOUT = Layout(
    levels=(
        "reasoning_effort",
        "reasoning.effort",
        "chat_template_kwargs.reasoning_effort",
        "extra_body.google.thinking_config.thinking_level",
    ),
    switches=(
        "thinking.type",
        "enable_thinking",
        "reasoning.enabled",
        "chat_template_kwargs.enable_thinking",
        "chat_template_kwargs.thinking",
    ),
    budgets=(
        "reasoning.max_tokens",
        "thinking.budget_tokens",
        "thinking_budget",
        "thinking_budget_tokens",
        "reasoning_budget_tokens",
        "thinking_token_budget",
        "chat_template_kwargs.thinking_budget",
        "extra_body.google.thinking_config.thinking_budget",
    ),
    caps=("max_tokens", "max_completion_tokens"),
    sampling=("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty"),
    tools="tools",
    stop="stop",
    entry_path="messages[].configuration_update.reasoning.effort",
    forwarded_headers=("openai-beta", "anthropic-beta", "x-anthropic-beta", "http-referer", "x-title", "x-initiator"),
)


def route(target: Target, stream: bool) -> str:
    return "/chat/completions"


def splitter() -> Splitter:
    return SseSplitter()


def forces_tool(body: JsonObject) -> bool:
    choice = body.get("tool_choice")
    if isinstance(choice, dict):
        return choice.get("type") != "allowed_tools" or read_path(choice, "allowed_tools.mode") == "required"
    return choice in ("required", "any")


def without_thinking_options(body: JsonObject) -> JsonObject:
    """Options such as `thinking.keep` are refused without a `thinking.type`."""
    options = body.get("thinking")
    return without_path(body, "thinking") if isinstance(options, dict) and "type" not in options else body
