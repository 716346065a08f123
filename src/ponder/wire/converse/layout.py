"""Where a Converse request goes, and where each family of models keeps its effort."""

from urllib.parse import quote

from ponder.core.paths import JsonObject, read_path, without_path
from ponder.core.target import Target
from ponder.wire.dialect import Layout

_OWN = "additionalModelRequestFields"

LAYOUT = Layout(
    levels=(
        f"{_OWN}.output_config.effort",
        f"{_OWN}.reasoning_effort",
        f"{_OWN}.reasoning.effort",
        f"{_OWN}.reasoning_config",
        f"{_OWN}.reasoningConfig.maxReasoningEffort",
        "outputConfig.effort",
    ),
    switches=(f"{_OWN}.thinking.type", f"{_OWN}.reasoningConfig.type"),
    budgets=(f"{_OWN}.thinking.budget_tokens",),
    caps=("inferenceConfig.maxTokens",),
    sampling=("inferenceConfig.temperature", "inferenceConfig.topP"),
    tools="toolConfig.tools",
    # Bedrock's default cap for Claude can lie below a thinking budget, which it then refuses.
    cap_required=True,
)


def route(target: Target, stream: bool) -> str:
    model = quote(target.model, safe="", errors="replace")
    return f"/model/{model}/{'converse-stream' if stream else 'converse'}"


def forces_tool(body: JsonObject) -> bool:
    return any(read_path(body, f"toolConfig.toolChoice.{kind}") is not None for kind in ("any", "tool"))


def without_thinking_options(body: JsonObject) -> JsonObject:
    return without_path(without_path(body, f"{_OWN}.thinking.display"), f"{_OWN}.thinking.block_binding")
