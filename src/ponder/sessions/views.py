"""Messages as clients get them."""

from typing import Literal

from msgspec import Struct

from ponder.core.hidden import PLACEHOLDERS
from ponder.core.paths import JsonObject
from ponder.core.receipt import Applied, Note, Source
from ponder.core.terminal import in_ascii
from ponder.sessions.header import Header, reply_header, waiting_header
from ponder.store.sessions_records import Answer, Attachment, Question, Shown

_KINDS = dict.fromkeys(("repaired_level", "repaired_off"), "reasoning_effort_adjusted")  # somora's name


class ThinkingView(Struct, frozen=True):
    text: str
    truncated: bool
    hidden: bool


class Meta(Struct, frozen=True):
    kind: str
    text: str


class Fault(Struct, frozen=True):
    code: str
    message: str


class AsciiTexts(Struct, frozen=True):
    badge: str
    tokens: str


class AppliedEffort(Struct, frozen=True, rename="camel"):
    effort: Applied
    effort_source: Source | None


class _MessageView(Struct, frozen=True, kw_only=True, tag_field="role"):
    position: int
    turn: str
    created: float
    text: str


class QuestionView(_MessageView, frozen=True, kw_only=True, tag="user"):
    attachments: tuple[Attachment, ...]


class AnswerView(_MessageView, frozen=True, kw_only=True, tag="assistant"):
    status: Literal["running", "done", "cancelled", "error"]
    thinking: ThinkingView | None
    meta: list[Meta]
    error: Fault | None
    header: Header | None
    badge: str
    tokens: str
    ascii: AsciiTexts
    routing: AppliedEffort | None
    receipt: JsonObject | None


MessageView = QuestionView | AnswerView


def message_view(shown: Shown) -> MessageView:
    return question_view(shown) if isinstance(shown, Question) else answer_view(shown)


def question_view(question: Question) -> QuestionView:
    return QuestionView(
        position=question.position,
        turn=question.turn,
        created=question.created,
        text=question.text,
        attachments=question.attachments,
    )


def answer_view(answer: Answer) -> AnswerView:
    receipt = answer.receipt
    badge, tokens = (receipt.badge, receipt.tokens) if receipt else ("", "")
    header = waiting_header if answer.status == "running" and not answer.text else reply_header
    return AnswerView(
        position=answer.position,
        turn=answer.turn,
        created=answer.created,
        text=answer.text,
        status=answer.status,
        thinking=thinking_view(answer),
        meta=[meta_of(note) for note in answer.meta],
        error=Fault(answer.error.code, answer.error.text) if answer.error else None,
        header=header(receipt) if receipt else None,
        badge=badge,
        tokens=tokens,
        ascii=AsciiTexts(in_ascii(badge), in_ascii(tokens)),
        routing=AppliedEffort(receipt.applied, receipt.source) if receipt and receipt.applied else None,
        receipt=receipt.to_dict() if receipt else None,
    )


def meta_of(note: Note) -> Meta:
    return Meta(_KINDS.get(note.code, note.code), note.text)


def thinking_view(answer: Answer) -> ThinkingView | None:
    if answer.thinking or answer.truncated:
        return ThinkingView(answer.thinking, answer.truncated, hidden=False)
    return ThinkingView(PLACEHOLDERS[answer.hidden], truncated=False, hidden=True) if answer.hidden else None
