"""Where a Messages request goes, and where it keeps what the effort touches."""

from ponder.core.paths import JsonObject, read_path, with_path, without_path
from ponder.core.target import Target
from ponder.wire.dialect import Layout
from ponder.wire.fields import objects

LAYOUT = Layout(
    levels=("output_config.effort",),
    switches=("thinking.type",),
    budgets=("thinking.budget_tokens",),
    caps=("max_tokens",),
    sampling=("temperature", "top_p", "top_k"),
    tools="tools",
    entry_path="messages[].output_config.effort",
    cap_required=True,
    # The later version refuses sampling fields on every model.
    headers={"anthropic-version": "2023-06-01"},
    forwarded_headers=("anthropic-version", "anthropic-beta"),
    entry_headers={"anthropic-beta": "mid-conversation-output-config-2026-07-01"},
)
CONTEXT_EDITS = "context_management.edits"


def route(target: Target, stream: bool) -> str:
    return "/messages" if (target.provider.base_url or "").endswith("/v1") else "/v1/messages"


def forces_tool(body: JsonObject) -> bool:
    return read_path(body, "tool_choice.type") in ("any", "tool")


def without_thinking_options(body: JsonObject) -> JsonObject:
    if isinstance(body.get("thinking"), dict) and read_path(body, "thinking.type") is None:
        body = without_path(body, "thinking")
    body = without_path(without_path(body, "thinking.display"), "thinking.block_binding")
    edits = objects(read_path(body, CONTEXT_EDITS))
    kept = [edit for edit in edits if not clears_thinking(edit)]
    if len(kept) == len(edits):
        return body
    return with_path(body, CONTEXT_EDITS, kept) if kept else without_path(body, CONTEXT_EDITS)


def clears_thinking(edit: JsonObject) -> bool:
    return str(edit.get("type")).startswith("clear_thinking")
