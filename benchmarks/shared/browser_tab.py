"""Read the screen and send keys and clicks, on one tab of the labelling page.

Every event carries the time at which the user made it. A busy machine may deliver it
late, as an operating system would, but cannot stretch the gap inside a double click.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from playwright.sync_api import BrowserContext

PATIENCE = 1200  # looks, not seconds, which a busy machine could use up
_DOUBLE_CLICK_SECONDS = 0.5  # the default of Windows and macOS
_STROKE_SECONDS = 0.01
_MODIFIERS = {"Control": 2, "Shift": 8}
_CODES = {
    **{"Backspace": 8, "Enter": 13, "Shift": 16, "Control": 17, "Escape": 27},
    **{"ArrowLeft": 37, "ArrowRight": 39, "Delete": 46},
}
_LOOK = """async (sought) => {
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const dialog = document.querySelector("dialog[open]");
    const all = (selector) => [...(dialog ?? document).querySelectorAll(selector)]
        .filter((element) => element.checkVisibility());
    const isDrawn = (element) =>
        [...element.querySelectorAll("img")].every((image) => image.naturalWidth);
    const words = (element) => [...(element?.childNodes ?? [])]
        .filter((node) => !node.matches?.("kbd, small"))
        .map((node) => node.textContent).join("").trim();
    function spot(element) {
        const {left, top, width, height} = element.getBoundingClientRect();
        const at = [left + width / 2, top + height / 2];
        return element.contains(document.elementFromPoint(...at)) ? at : null;
    }
    const [stage] = all("#stage");
    const controls = all("nav a, input, button:enabled:not(.tile, .entry)")
        .map((one) => [one.getAttribute("aria-label") ?? words(one), one]);
    for (const [text, one] of controls)
        if (text === sought && !spot(one)) one.scrollIntoView({block: "center"});
    return {
        time: Date.now() / 1000,
        row: stage && isDrawn(stage) && stage.dataset.id || "",
        dialog: dialog?.getAttribute("aria-label") ?? "",
        typed: all("input")[0]?.value ?? "",
        saved: document.querySelector("#saved")?.textContent ?? "",
        status: document.querySelector("#status")?.textContent ?? "",
        options: all(".option").map((option) => ({
            name: words(option.querySelector(".name")),
            key: option.querySelector("kbd")?.textContent ?? "",
            is_outlined: option.matches(".active"),
            is_ticked: option.matches("[aria-selected=true]"),
            spot: spot(option),
        })),
        tiles: all(".tile[data-id], .entry").map((tile) => ({
            id: tile.dataset.id,
            label: words(tile.querySelector(".chip:not(.guess, .open, .none, .draft)")),
            guess: words(tile.querySelector(".chip.guess")),
            is_selected: tile.matches("[aria-current=true]"),
            is_drawn: isDrawn(tile),
            spot: spot(tile),
        })),
        controls: Object.fromEntries(controls.map(([text, one]) => [text, spot(one)])),
    };
}"""
Spot = list[float]


@dataclass
class Option:
    name: str
    key: str
    is_outlined: bool
    is_ticked: bool
    spot: Spot | None  # None if it is scrolled away or covered


@dataclass
class Tile:
    """An image in Grid, or a row in Review."""

    id: str
    label: str
    guess: str
    is_selected: bool
    is_drawn: bool
    spot: Spot | None


@dataclass
class Screen:
    """What one painted frame shows: of a dialog, if one is open."""

    time: float
    row: str
    dialog: str
    typed: str
    saved: str
    status: str
    options: list[Option]
    tiles: list[Tile]
    controls: dict[str, Spot | None]

    def control(self, *starts: str) -> str:
        """Return the text of a button, link or box that starts so, if there is one."""
        return next((text for text in self.controls if text.startswith(starts)), "")

    def option(self, name: str | None) -> Option | None:
        return next((o for o in self.options if o.name == name and o.spot), None)

    def tile(self, row: str) -> Tile | None:
        return next((tile for tile in self.tiles if tile.id == row), None)


class Tab:
    def __init__(self, context: BrowserContext, url: str, trail: list[str]) -> None:
        self.page, self.trail = context.new_page(), trail
        self.devtools = context.new_cdp_session(self.page)
        self.devtools.send("Network.enable")
        self.clock, self.last_click = 0.0, (None, 0.0, 0)
        self.page.goto(url)

    def look(self, sought: str = "") -> Screen:
        """Read the screen, scrolled to any ``sought`` control.

        The next gesture begins at the moment that was read.
        """
        seen = self.page.evaluate(_LOOK, sought)
        seen["options"] = [Option(**option) for option in seen["options"]]
        seen["tiles"] = [Tile(**tile) for tile in seen["tiles"]]
        self.clock = max(self.clock, seen["time"])
        return Screen(**seen)

    def watch(self, test: Callable[[Screen], object], n_looks: int) -> Screen | None:
        for _ in range(n_looks):
            if test(screen := self.look()):
                return screen
            time.sleep(0.03)
        return None

    def until(self, test: Callable[[Screen], object]) -> Screen:
        if screen := self.watch(test, PATIENCE):
            return screen
        raise TimeoutError("\n".join([*self.trail[-30:], f"Stuck at {self.look()}"]))

    def find(self, *starts: str) -> Spot:
        """Wait for a control, and scroll to it."""
        screen = self.until(lambda screen: screen.control(*starts))
        text = starts[0] if starts[0] in screen.controls else screen.control(*starts)
        if not (spot := screen.controls[text] or self.look(text).controls.get(text)):
            raise RuntimeError(f"“{text}” is covered, or has gone: {screen}")
        return spot

    def note(self, text: str) -> None:
        self.trail.append(f"{self.clock % 1000:.3f} {text}")

    def wait(self, seconds: float) -> None:
        self.clock += seconds
        time.sleep(max(self.clock - time.time(), 0))

    def _send(self, device: str, **event: object) -> None:
        self.wait(_STROKE_SECONDS)
        event["timestamp"] = self.clock
        self.devtools.send(f"Input.dispatch{device}Event", event)

    def _key(self, kind: str, key: str, modifiers: int = 0, repeat=False) -> None:
        text = "\r" if key == "Enter" else key if len(key) == 1 else ""
        code = f"Key{key.upper()}" if key.isalpha() else f"Digit{key}"
        self._send(
            "Key",
            type=kind,
            key=key,
            code=key if key in _CODES else code if key.isalnum() else "",
            windowsVirtualKeyCode=_CODES.get(key) or key.isalnum() * ord(key.upper()),
            text=text if kind == "keyDown" and modifiers != 2 else "",
            modifiers=modifiers,
            autoRepeat=repeat,
        )

    def press(self, chord: str, slip: str = "", gap: float = 0) -> None:
        """Press a key, which may be "doubled", "held" or "brushed" with a neighbour."""
        self.note(f"press {chord} {slip and f'{slip} {gap:.3f}'}")
        modifier, _, key = chord.rpartition("+")
        if bits := _MODIFIERS.get(modifier, 0):
            self._key("keyDown", modifier, bits)
        self._key("keyDown", key, bits)
        if slip == "doubled":
            self._key("keyUp", key, bits)
            self.wait(gap - 2 * _STROKE_SECONDS)
            self._key("keyDown", key, bits)
        elif slip == "held":
            for delay in (0.3, 0.03, 0.03):
                self.wait(delay)
                self._key("keyDown", key, bits, repeat=True)
        elif slip == "brushed":
            self._key("keyDown", neighbour := "2" if key == "1" else "1")
            self._key("keyUp", neighbour)
        self._key("keyUp", key, bits)
        if bits:
            self._key("keyUp", modifier)

    def type(self, text: str, gap: float = 0) -> None:
        self.note(f"type {text!r}")
        for key in text:
            self._key("keyDown", key)
            self._key("keyUp", key)
            self.wait(gap)

    def click(self, spot: Spot, gap: float = 0) -> None:
        """Click, and again after any ``gap``. Clicks are counted as a desktop does."""
        self.note(f"click {spot} {f'doubled {gap:.3f}' if gap else ''}")
        where = {"x": spot[0], "y": spot[1]}
        self._send("Mouse", type="mouseMoved", **where)
        for delay in [0, gap - 2 * _STROKE_SECONDS] if gap else [0]:
            self.wait(delay)
            at, when, count = self.last_click
            is_quick = at == spot and self.clock - when < _DOUBLE_CLICK_SECONDS
            self.last_click = spot, self.clock, (count := count * is_quick + 1)
            for kind in ("mousePressed", "mouseReleased"):
                self._send("Mouse", type=kind, button="left", clickCount=count, **where)

    def delay_replies(self, seconds: float) -> None:
        self.note(f"replies take {seconds:.1f} s")
        speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
        conditions = {"offline": False, "latency": 1000 * seconds, **speeds}
        self.devtools.send("Network.emulateNetworkConditions", conditions)

    def hold_replies(self) -> None:
        self.note("replies are held")
        self.devtools.send("Fetch.enable", {"patterns": [{"requestStage": "Response"}]})

    def release_replies(self) -> None:
        self.note("replies are released")
        self.devtools.send("Fetch.disable")
