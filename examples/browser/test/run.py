#!/usr/bin/env python3
"""Builds the page, and tests it and Kernova's runtime in headless Chromium, with WebGPU and without.

WebGPU is SwiftShader's, which runs on the CPU. The arguments are those of `unittest`, and CHROMIUM
names the browser if it is not on the PATH. Screenshots go to the example's `target` folder.
"""

import functools
import http.server
import itertools
import subprocess
import threading
import unittest
from pathlib import Path
from typing import Any, ClassVar

import chromium
from reference import Network
from strokes import DIGITS, Stroke

EXAMPLE = Path(__file__).resolve().parent.parent

# What the scripts below may use. A module is loaded once, so these are the page's own.
PRELUDE = """
    const page = await import("./main.js"), { Classifier } = await import("./digits.js");
    const { lessons, loadPictures, TRAINING } = await import("./lessons.js");
    const text = (id) => document.getElementById(id).textContent;
    const weights = (classifier) => Promise.all([0, 1, 2, 3].map(async (at) => [...(await classifier.weights(at))]));
    const open = async (device) => Classifier.open(device, ...Object.values(await loadPictures()), TRAINING, 1);
"""
TRAINING = 1437
HAS_ERROR = "!document.getElementById('error').hidden"
LOAD_CHECKS = "const checks = await import('./checks.js'); await checks.default();"


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@functools.cache
def site() -> str:
    subprocess.run([EXAMPLE / "build", "--checks"], check=True)
    handler = functools.partial(QuietHandler, directory=str(EXAMPLE / "target/site"))
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


class InBrowser(unittest.TestCase):
    flags: ClassVar[list[str]]
    tab: ClassVar[chromium.Tab]

    @classmethod
    def setUpClass(cls) -> None:
        site()
        cls.tab = cls.enterClassContext(chromium.launch(cls.flags))

    def tearDown(self) -> None:
        # A page that is still training would slow the next test down.
        self.tab.visit("about:blank")

    def script(self, body: str) -> Any:
        return self.tab.evaluate(PRELUDE + body)

    def open_page(self, query: str = "", width: int = 1240, has_touch: bool = False) -> str:
        """Gives what it says of its device."""
        metrics = {"width": width, "height": 660, "deviceScaleFactor": 1 + has_touch, "mobile": has_touch}
        self.tab.call("Emulation.setDeviceMetricsOverride", **metrics)
        self.tab.call("Emulation.setTouchEmulationEnabled", enabled=has_touch)
        self.tab.visit(site() + query)
        self.tab.wait_until("document.getElementById('device').textContent !== 'Starting…'")
        return str(self.script("return text('device')"))

    def stroke(self, target: str, stroke: Stroke, has_touch: bool) -> None:
        """Moves a real pointer through an element. A stroke of one point is a click."""
        box = self.tab.evaluate(f"return document.getElementById('{target}').getBoundingClientRect().toJSON()")
        points = [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in stroke]
        if has_touch:
            for kind, point in zip(
                itertools.chain(["touchStart"], itertools.repeat("touchMove")), points, strict=False
            ):
                self.tab.call("Input.dispatchTouchEvent", type=kind, touchPoints=[point])
            self.tab.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            return
        mouse = functools.partial(self.tab.call, "Input.dispatchMouseEvent", button="left", clickCount=1)
        mouse(type="mousePressed", buttons=1, **points[0])
        for point in points[1:]:
            mouse(type="mouseMoved", buttons=1, **point)
        mouse(type="mouseReleased", **points[-1])

    def assert_close(self, found: list[float], expected: list[float], tolerance: float) -> None:
        errors = [abs(a - b) for a, b in zip(found, expected, strict=True)]
        self.assertTrue(all(error <= tolerance for error in errors), f"the largest error is {max(errors)}")

    def check_visit(self, name: str, has_touch: bool) -> None:
        """Lets the open page train, compares what it shows with the reference, and draws each digit."""
        self.tab.wait_until("/^600 /.test(document.getElementById('step').textContent) || " + HAS_ERROR)
        self.assertEqual(self.script("return text('error')"), "")
        losses, shown = self.script("return [page.run.losses, [text('loss'), text('accuracy')]]")
        network = Network(self.script("return weights(page.run.classifier)"))
        accuracy = network.accuracy(TRAINING)
        self.assertEqual(shown[1], f"{100 * accuracy:.1f}%")
        self.assert_close([float(shown[0])], [sum(losses[-4:]) / 4], 0.00051)
        self.assertGreater(accuracy, 0.9)
        for digit in [0, 1, 2, 4, 5, 6, 7, 8, 9, 3]:
            self.stroke("clear", [(0.5, 0.5)], has_touch)
            self.tab.wait_until("document.getElementById('answer').textContent === '?'")
            for stroke in DIGITS[digit]:
                self.stroke("pad", stroke, has_touch)
            self.tab.wait_until("document.getElementById('odds').ariaBusy === 'false'")
            picture, answer, percentages = self.script("""
                const shares = [...document.querySelectorAll('#odds span')].map((span) => parseFloat(span.textContent));
                return [[...page.pad.picture()], text('answer'), shares];
            """)
            # The page rounds to a tenth.
            self.assert_close(percentages, [100 * share for share in network.classify(picture)], 0.051)
            self.assertEqual(answer, str(digit), percentages)
        self.tab.screenshot(EXAMPLE / f"target/{name}.png")

    def check_training(self, device: str) -> None:
        """Follows the first steps in the reference, from the same first weights."""
        before, (picks, warps, rates), losses, after = self.script(f"""
            const classifier = await open("{device}"), given = lessons(1, 0, 8), before = await weights(classifier);
            const losses = await classifier.train(...given);
            return [before, given.map((array) => [...array]), [...losses], await weights(classifier)];
        """)
        network, batch = Network(before), len(picks) // len(rates)
        expected = [
            network.train(picks[step * batch :][:batch], warps[6 * step * batch :][: 6 * batch], rate)
            for step, rate in enumerate(rates)
        ]
        self.assert_close(losses, expected, 1e-5)
        for found, wanted in zip(after, network.weights, strict=True):
            self.assert_close(found, wanted, 1e-4)

        refusal = self.script(f"""
            const classifier = await open("{device}"), [picks, ...rest] = lessons(1, 0, 1);
            try {{
                await classifier.train(picks.fill(TRAINING, 5, 6), ...rest);
            }} catch (error) {{
                return error.message;
            }}
        """)
        self.assertRegex(refusal, rf"faulted at .*network.rs:\d+: .*index out of bounds: the len is {64 * TRAINING} ")

    def check_runtime(self, device: str, modules: tuple[str, ...]) -> None:
        self.tab.visit(site() + "digits.txt")
        for name in self.tab.evaluate(LOAD_CHECKS + "return checks.names()"):
            if not name.startswith(modules):
                continue
            with self.subTest(name):
                # A panic leaves the module unfit for more.
                self.tab.visit(f"{site()}digits.txt?{name}")
                self.tab.console.clear()
                self.tab.evaluate(LOAD_CHECKS + f"await checks.run('{name}', '{device}')")
                lines = [f"turn {turn}: 5" for turn in (1, 2, 3)] if name.endswith("console") else []
                self.assertEqual(self.tab.console, lines)

    def listed(self) -> Any:
        return self.tab.evaluate(LOAD_CHECKS + "return checks.list()")


class WithWebGpu(InBrowser):
    flags = chromium.WEBGPU

    def test_the_page_learns_and_reads_what_a_mouse_draws(self) -> None:
        self.assertRegex(self.open_page("?device=wgpu"), "^WebGPU .*swiftshader, in software")
        self.check_visit("webgpu", has_touch=False)

    def test_training_follows_the_reference_and_reports_a_fault(self) -> None:
        self.open_page("?device=cpu")
        self.check_training("wgpu")

    def test_the_best_device_is_webgpu_unless_that_is_software(self) -> None:
        self.assertRegex(self.open_page(), "^CPU")
        self.assertEqual(self.listed(), ["wgpu:0", "cpu"])
        # SwiftShader now passes for hardware.
        self.script("Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', { get: () => false })")
        self.stroke("again", [(0.5, 0.5)], has_touch=False)
        self.tab.wait_until("document.getElementById('device').textContent.startsWith('WebGPU')")

    def test_the_runtime(self) -> None:
        self.check_runtime("wgpu", ("anywhere", "webgpu"))

    def test_the_runtime_with_no_optional_feature(self) -> None:
        self.check_runtime("baseline", ("anywhere",))


class WithoutWebGpu(InBrowser):
    flags = chromium.NO_WEBGPU

    def test_the_page_learns_on_the_cpu_and_reads_what_a_finger_draws(self) -> None:
        self.assertRegex(self.open_page(width=400, has_touch=True), "^CPU")
        self.check_visit("cpu", has_touch=True)

    def test_training_follows_the_reference_and_reports_a_fault(self) -> None:
        self.open_page()
        self.check_training("cpu")

    def test_asking_for_webgpu_shows_why_there_is_none(self) -> None:
        self.assertEqual(self.open_page("?device=wgpu"), "No device")
        self.assertIn("the browser offers no WebGPU adapter", self.script("return text('error')"))
        self.assertEqual(self.listed(), ["cpu"])

    def test_the_runtime(self) -> None:
        self.check_runtime("cpu", ("anywhere",))


if __name__ == "__main__":
    unittest.main(verbosity=2)
