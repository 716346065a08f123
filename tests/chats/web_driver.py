"""The web page, in Chromium."""

from colorsys import rgb_to_hsv
from contextlib import AsyncExitStack, asynccontextmanager

from tests.chats.driver import Driver, Option, Picker, Shown
from tests.support.browser import chromium, watched_page

_REPLIES = """replies => replies.map((reply) => [".prose", ".thinking[open] .thinking-body", "footer"].map((part) => {
    const element = reply.querySelector(part);
    return element?.checkVisibility() ? element.innerText.trim() : "";
}))"""
_OPTIONS = "items => items.map((item) => [item.dataset.value, item.innerText, item.ariaDisabled !== 'true'])"


class WebDriver(Driver):
    def __init__(self, url, key=None, browser=None, **options):
        """`options` are those of a browser context."""
        super().__init__(url, key)
        self._browser, self._options = browser, options

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            browser = self._browser or await stack.enter_async_context(chromium())
            self.page = await stack.enter_async_context(watched_page(browser, self.url, **self._options))
            await self.page.goto("/")
            if self.key:
                await self.page.get_by_label("Your key").fill(self.key)
                await self.page.keyboard.press("Enter")
            await self.box.wait_for()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *raised):
        await self._stack.__aexit__(*raised)

    @property
    def box(self):
        return self.page.get_by_role("textbox", name="Message")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def visit(self, view):
        await self.page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()

    async def menu(self, label):
        await self.button("Chat menu").click()
        await self.page.get_by_role("menu").get_by_text(label).click()

    async def type(self, text):
        await self.box.fill(text)

    async def enter(self):
        await self.box.press("Enter")

    async def attach(self, path):
        async with self.page.expect_file_chooser() as opening:
            await self.button("Attach files").click()
        await (await opening.value).set_files(path)

    async def stop(self):
        await self.button("Stop").click()

    async def retry(self):
        await self.button("Retry").click()

    async def show_thinking(self):
        for block in await self.page.locator(".thinking:not([hidden])").all():
            if await block.get_attribute("open") is None:
                await block.locator("summary").click()

    async def pick(self, chip, value):
        await self.page.locator(f".chip.{chip}").click()
        await self.page.locator(f'dialog [data-value="{value}"]').click()

    async def pick_effort(self, effort):
        await self.pick("effort", effort)

    async def pick_model(self, name):
        await self.page.locator(".chip.model").click()
        await self.page.get_by_label("Search models").fill(name)
        await self.page.locator(f'dialog [data-value="{name}"]').click()

    async def pick_agent(self, name):
        await self.pick("agent", name)

    async def new_session(self):
        await self._leave_by(self.button("New chat"))

    async def open_session(self, title):
        await self._leave_by(self.page.get_by_role("link", name=title))

    async def draft(self):
        return await self.box.input_value()

    async def header(self):
        return await self.page.locator(".head .chips").inner_text()

    async def header_is_yellow(self):
        colour = await self.page.locator(".chip.effort").evaluate("chip => getComputedStyle(chip).backgroundColor")
        hue, saturation, _ = rgb_to_hsv(*map(int, colour.removeprefix("rgb(").removesuffix(")").split(",")))
        return 40 < hue * 360 < 65 and saturation > 0.2

    async def text(self):
        return "\n".join(await self.page.locator("#banners, #app, #toasts").all_inner_texts())

    async def replies(self):
        return [Shown(*parts) for parts in await self.page.locator(".reply").evaluate_all(_REPLIES)]

    async def code_colours(self):
        spans = self.page.locator(".code").last.locator("code span")
        return len(set(await spans.evaluate_all("spans => spans.map((span) => getComputedStyle(span).color)")))

    async def effort_picker(self):
        async with self._opened(self.page.locator(".chip.effort")) as menu:
            options = await menu.get_by_role("menuitemradio").evaluate_all(_OPTIONS)
            return Picker(await menu.inner_text(), {value: Option(text, enabled) for value, text, enabled in options})

    async def session_list(self):
        return await self.page.get_by_role("navigation", name="Chats").inner_text()

    async def receipt(self):
        async with self._opened(self.page.get_by_title("Show the receipt").last) as dialog:
            return await dialog.inner_text()

    @asynccontextmanager
    async def _opened(self, opener):
        await opener.click()
        await self.page.get_by_role("dialog").wait_for()
        yield self.page.get_by_role("dialog")
        await self.page.keyboard.press("Escape")
        await self.page.locator("dialog").wait_for(state="detached")

    async def _leave_by(self, control):
        old = await self.box.element_handle()
        await control.click()
        await old.wait_for_element_state("hidden")
        await self.box.wait_for()
