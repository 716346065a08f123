"""What refusals taught."""

import time
from hashlib import sha256

from msgspec import Struct

from ponder.core.errors import NotFound, quoted
from ponder.core.lessons import Cause, Lesson
from ponder.server.api.route import Call, Routes

routes = Routes()


class ListedLesson(Struct, frozen=True, kw_only=True):
    id: str
    model: str
    cause: Cause
    path: str
    word: str
    supported: tuple[str, ...] | None
    said: str | None
    expires: float


class Lessons(Struct, frozen=True):
    lessons: list[ListedLesson]


class LessonsQuery(Struct, frozen=True):
    model: str | None = None


@routes.get("/api/lessons")
async def list_lessons(call: Call, query: LessonsQuery) -> Lessons:
    """What refusals taught about one model, or about all."""
    return Lessons(lessons_of(call, query.model))


@routes.delete("/api/lessons", admin=True)
async def forget_lessons(call: Call, query: LessonsQuery) -> None:
    """Forgets the lessons of one model, or of all."""
    for lesson in _about(call, query.model):
        await call.runtime.store.put("lesson", lesson.key, None)


@routes.delete("/api/lessons/{id}", admin=True)
async def forget_lesson(call: Call, id: str) -> None:
    """Forgets one lesson, so that the next call tries what was refused."""
    lesson = next((lesson for lesson in _about(call, None) if _id(lesson) == id), None)
    if lesson is None:
        raise NotFound(f"There is no lesson {quoted(id)}; it may have expired. GET /api/lessons lists them.")
    await call.runtime.store.put("lesson", lesson.key, None)


def lessons_of(call: Call, model: str | None) -> list[ListedLesson]:
    return [
        ListedLesson(
            id=_id(lesson),
            model=lesson.model,
            cause=lesson.cause,
            path=lesson.path,
            word=lesson.word,
            supported=lesson.supported,
            said=lesson.said if call.caller.admin else None,  # a provider may quote another user's request
            expires=lesson.expires,
        )
        for lesson in _about(call, model)
    ]


def _about(call: Call, model: str | None) -> list[Lesson]:
    name = model and call.runtime.router.aliases().get(model, model)
    return [lesson for lesson in call.runtime.memory.lessons(time.time()) if name in (None, lesson.model)]


def _id(lesson: Lesson) -> str:
    return sha256(lesson.key.encode(errors="replace")).hexdigest()[:16]
