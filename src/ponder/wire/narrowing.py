"""Settings of a neutral request for which Messages and Converse have no field, or a narrower one."""

from ponder.core.messages import Request, Text
from ponder.core.receipt import Notes
from ponder.wire.fields import note_dropped


def note_fields_unsent(request: Request, notes: Notes, *names: str) -> None:
    """Notes these fields as dropped, and the ones that neither Messages nor Converse has."""
    fields = {name: getattr(request, name) for name in ("frequency_penalty", "presence_penalty", "seed", *names)}
    note_dropped(fields, (), notes, defaults={"frequency_penalty": 0, "presence_penalty": 0, "parallel_tools": True})


def temperature_up_to_one(request: Request, notes: Notes) -> float | None:
    if request.temperature is None or request.temperature <= 1:
        return request.temperature
    notes.add("temperature_lowered", f"temperature {request.temperature} was lowered to 1, this provider's highest")
    return 1


def json_mode_instruction(request: Request, notes: Notes) -> list[Text]:
    """System text in place of JSON mode, for an upstream that constrains a reply only by a schema."""
    if request.output_format is None or request.output_format.schema is not None:
        return []
    notes.add("json_mode_asked", "this provider has no JSON mode without a schema, so the system text asks for JSON")
    return [Text("Reply with one JSON object and nothing else: no prose and no code fence.")]
