"""One running turn: it asks the model, saves the reply as it grows, and commits the end. No client is needed."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress

from msgspec.structs import replace

from ponder.config.schema import AgentConfig
from ponder.core.errors import NotFound, PonderError, Unavailable, UpstreamError
from ponder.core.history import History
from ponder.core.messages import Message, Request, Text
from ponder.core.receipt import Note, Receipt
from ponder.routing.order import Order
from ponder.runtime.runtime import Runtime
from ponder.sessions.draft import Draft
from ponder.sessions.past import conversation, earlier_levels
from ponder.sessions.rewriting import due, rewritten
from ponder.sessions.standing import target_of
from ponder.store.sessions import SessionRows
from ponder.store.sessions_records import Address, Answer, Kept, Session
from ponder.store.sessions_turns import INTERRUPTED, TurnRows

log = logging.getLogger("ponder")

SAVE_SECONDS = 0.3
_FAILED = Note("internal", "ponder failed on this turn. The server's log has the cause.")


class Turn:
    """Starts at once. `on_progress` is called whenever `draft.answer` has grown."""

    def __init__(
        self, runtime: Runtime, address: Address, answer: Answer, order: Order, on_progress: Callable[[], None]
    ) -> None:
        self._runtime, self._address, self._order, self._on_progress = runtime, address, order, on_progress
        self._rows, self._turns = SessionRows(runtime.store), TurnRows(runtime.store)
        self._agent = runtime.config.agents.get(order.agent or "", AgentConfig())
        self.draft = Draft(answer, self._agent.thinking_content or runtime.config.thinking_content)
        self._interrupted = False
        self._asking = asyncio.create_task(self._ask())

    def cancel(self) -> None:
        # A second cancellation would break into the call's clean-up.
        if not self._asking.cancelling():
            self._asking.cancel()

    def interrupt(self) -> None:
        """The server is stopping."""
        self._interrupted = True
        self.cancel()

    def observe(self, receipt: Receipt) -> None:
        """A cancelled call yields no last receipt, but the runtime's observers get it."""
        if self.draft.answer.receipt and self.draft.answer.receipt.id == receipt.id:
            self._account(receipt)

    async def run(self) -> tuple[Session, Answer] | None:
        """The session as it was before the end was committed, and the reply. None if the end was never stored."""
        await self._hold_lease()
        cancelled = self._asking.cancelled()
        stop = (INTERRUPTED if self._interrupted else None) if cancelled else self._asking.result()
        answer, kept = self.draft.finished(stop, cancelled)
        while True:
            try:
                session = await self._turns.finish(self._address, answer, kept)
                return (session, answer) if session else None
            except NotFound:
                return None
            except Unavailable:
                if self._interrupted:
                    return None
                await asyncio.sleep(SAVE_SECONDS)

    async def _hold_lease(self) -> None:
        saved = None
        while (await asyncio.wait([self._asking], timeout=SAVE_SECONDS))[1]:
            current = replace(self.draft.answer)
            try:
                with suppress(Unavailable):
                    if await self._turns.renew(self._address, current, save=current != saved) != "go":
                        self.cancel()
                    saved = current
            except NotFound:
                self.cancel()

    async def _ask(self) -> PonderError | Note | None:
        try:
            async with aclosing(self._runtime.ask(*await self._prepared())) as items:
                async for item in items:
                    if isinstance(item, Receipt):
                        self._account(item)
                    else:
                        self.draft.add(item)
                    self._on_progress()
        except PonderError as error:
            if error.receipt:
                self._account(error.receipt)
            return error
        except Exception:
            log.exception("session.failed: a turn failed.")
            return _FAILED
        return None

    def _account(self, receipt: Receipt) -> None:
        # The provider may have left the config since the call began.
        with suppress(PonderError):
            self.draft.account(receipt, self._runtime.router.target(receipt.model))

    async def _prepared(self) -> tuple[Order, Request]:
        kept = await self._rows.kept(self._address, 0, self.draft.answer.position)
        history = self._agent.history or self._runtime.config.history
        if history.mode == "rewrite":
            await self._rewrite(kept, history)
        numbered = conversation(kept)
        system = [Message("system", (Text(self._agent.system),))] if self._agent.system else []
        request = Request(
            messages=(*system, *(message for _, message in numbered)),
            wants_thinking_text=self.draft.captures,
        )
        return replace(self._order, earlier=earlier_levels(kept, numbered)), request

    async def _rewrite(self, kept: list[Kept], history: History) -> None:
        target = target_of(self._runtime.router, self._order)
        order = replace(self._order, model=target.name)
        for position in due(kept, history, target.origin):
            try:
                kept[position], note = await rewritten(self._runtime, order, history, kept[position])
            except UpstreamError as error:
                self.draft.remark(
                    Note("rewrite_failed", f"earlier thinking stays whole, as its rewrite failed: {error}")
                )
                return
            except PonderError as error:
                # Its receipt is not this turn's, and its status says nothing of the question.
                raise PonderError(f"history: rewrite has no model to call. {error}") from None
            await self._rows.keep(self._address, position, kept[position])
            self.draft.remark(note)
