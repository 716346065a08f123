"""The dialects, by name."""

from ponder.core.profile import Dialect
from ponder.wire import chat, converse, gemini, messages, ollama, responses
from ponder.wire.dialect import ClientDialect, UpstreamDialect

CLIENTS: dict[Dialect, ClientDialect] = {"chat": chat, "responses": responses, "messages": messages}
UPSTREAMS: dict[Dialect, UpstreamDialect] = {**CLIENTS, "gemini": gemini, "converse": converse, "ollama": ollama}
