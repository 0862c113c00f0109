"""Drives the labelling window in Chromium or Firefox with real mouse and key events, for tests and benchmarks."""

import shutil
import time
from contextlib import contextmanager, suppress

import psutil
import shapely
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.mouse_button import MouseButton
from selenium.webdriver.common.by import By
from servers import skip_or_fail
from support import CONDITION_TIMEOUT_SECONDS, start_cli

from dgwseg.labeling_app.geometry import polygonize_labels

MIN_VISIBLE_AREA = 20
BROWSER_NAMES = ("chromium", "firefox")
WINDOW_SIZE = (1440, 900)
MODIFIER_KEYS = {"Shift": Keys.SHIFT, "Alt": Keys.ALT, "Ctrl": Keys.CONTROL}


@contextmanager
def start_browser(name):
    """Yield a headless browser. Its driver must be installed, so that Selenium does not download one."""
    if name == "chromium":
        programs = ("chromium", "chromedriver")
        options = webdriver.ChromeOptions()
        for argument in (
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--force-prefers-reduced-motion",
        ):
            options.add_argument(argument)
        driver_class, service_class = webdriver.Chrome, webdriver.ChromeService
    else:
        programs = ("firefox-esr", "geckodriver")
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        options.set_preference("ui.prefersReducedMotion", 1)
        driver_class, service_class = webdriver.Firefox, webdriver.FirefoxService
    browser_path, driver_path = map(shutil.which, programs)
    if not (browser_path and driver_path):
        skip_or_fail(f"{' and '.join(programs)} are not installed.")
    options.binary_location = browser_path
    options.unhandled_prompt_behavior = "accept"
    with driver_class(options=options, service=service_class(driver_path)) as driver:
        driver.set_window_size(*WINDOW_SIZE)
        driver.set_script_timeout(CONDITION_TIMEOUT_SECONDS)
        yield driver


class WindowServer:
    """dgwseg-label for the images in `directory`/in, with its project in `directory`/project."""

    def __init__(self, directory):
        self.directory = directory
        self.process = None
        self.login_url = None

    def start(self, *arguments, env=None):
        overrides = ["data.images=in", "out=project", *([] if env else ["open=false"]), *arguments]
        self.process = start_cli("label", *overrides, cwd=self.directory, env=env)
        lines = []
        for line in self.process.stdout:
            if line.startswith("http"):
                self.login_url = line.strip()
                return self.login_url
            lines.append(line)
        raise AssertionError("".join(lines))

    def kill(self):
        """Kill the process without warning. It must not have printed a traceback."""
        if self.process:
            process = self.process
            self.process = None
            with suppress(psutil.NoSuchProcess):
                psutil.Process(process.pid).kill()
            output = process.communicate()[0]
            assert "Traceback" not in output, output


class Tab:
    """A new tab with the window. Points are in image coordinates."""

    def __init__(self, driver, url):
        self._driver = driver
        driver.switch_to.new_window("tab")
        self._handle = driver.current_window_handle
        driver.active_handle = self._handle
        self.open(url)

    @property
    def driver(self):
        if self._driver.active_handle != self._handle:
            self._driver.switch_to.window(self._handle)
            self._driver.active_handle = self._handle
        return self._driver

    def open(self, url):
        self.driver.get(url)
        self.wait_for("editor?.isEditable || editor?.state.imageError")

    def reload(self):
        self.driver.refresh()
        self.wait_for("editor?.isEditable || editor?.state.imageError")

    def close(self):
        self.driver.close()
        self._driver.switch_to.window(self._driver.window_handles[0])
        self._driver.active_handle = None

    def evaluate(self, expression, *arguments):
        """Return the value of a JavaScript expression, which can use `editor` and `args`."""
        script = f"const args = arguments; const {{ editor }} = window; return {expression};"
        return self.driver.execute_script(script, *arguments)

    def wait_until(self, condition, timeout=CONDITION_TIMEOUT_SECONDS):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, self.get_text("body")
            time.sleep(0.1)
        return value

    def wait_for(self, expression, timeout=CONDITION_TIMEOUT_SECONDS):
        return self.wait_until(lambda: self.evaluate(f"Boolean({expression})"), timeout)

    def wait_for_text(self, selector, text):
        self.wait_until(lambda: text in self.get_text(selector))

    def wait_until_saved(self):
        self.wait_for("editor.connection.isOpen && !editor.queue.pending.size")

    def wait_for_proposals(self, timeout=CONDITION_TIMEOUT_SECONDS):
        self.wait_for("editor.isEditable && editor.state.proposalProgress?.pendingTiles?.length === 0", timeout)

    def get_text(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.innerText).join('\\n')"
        return self.driver.execute_script(script, selector)

    def get_shapes(self, kinds=("grit",)):
        return self.evaluate("editor.scene.findInBox(editor.viewer.imageBounds, args[0])", list(kinds))

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def click_button(self, title):
        xpath = f'//button[@aria-label="{title}" or normalize-space()="{title}"]'
        buttons = self.wait_until(lambda: [b for b in self.driver.find_elements(By.XPATH, xpath) if b.is_displayed()])
        buttons[-1].click()

    def press(self, *keys):
        """Press keys such as `d`, `Ctrl+Shift+z` or `Keys.ENTER`."""
        actions = ActionChains(self.driver, duration=0)
        for key in keys:
            *modifier_names, character = key.split("+") if len(key) > 1 else [key]
            modifiers = [MODIFIER_KEYS[name] for name in modifier_names]
            for modifier in modifiers:
                actions.key_down(modifier)
            actions.key_down(character).key_up(character)
            for modifier in modifiers:
                actions.key_up(modifier)
        actions.perform()

    def move_to(self, point):
        self.drag(point, is_pressed=False)

    def drag(self, *points, modifier=None, button=MouseButton.LEFT, is_pressed=True, is_released=True):
        """Press a mouse button at the first point, move through the others, and release it."""
        expression = "args[0].map((point) => (editor ?? window.auditView).viewer.getClientPosition(point))"
        positions = self.evaluate(expression, points)
        if modifier:
            ActionChains(self.driver).key_down(MODIFIER_KEYS[modifier]).perform()
        actions = ActionChains(self.driver, duration=0)
        pointer = actions.w3c_actions.pointer_action
        for index, (x, y) in enumerate(positions):
            pointer.move_to_location(round(x), round(y))
            if index == 0 and is_pressed:
                pointer.pointer_down(button)
        if is_pressed and is_released:
            pointer.pointer_up(button)
        actions.perform()
        if modifier:
            ActionChains(self.driver).key_up(MODIFIER_KEYS[modifier]).perform()

    def release_mouse(self):
        ActionChains(self.driver, duration=0).release().perform()

    def use_tool(self, key, *points, modifier=None):
        self.press(key)
        self.drag(*points, modifier=modifier)


def review_audit(tab, true_labels_by_image, max_frame_count=None, before_action=lambda: None):
    """Correct the audit's frames by the true labels until its page says that it is complete, and press Finish.

    A false outline is clicked away, and a missing grit is drawn. `before_action` is called before each of those, and
    before each key. Returns the number of frames.
    """

    def fetch_json(name):
        tab.wait_for("document.getElementById('viewer').ariaBusy !== 'true'")
        return tab.evaluate(f"fetch('{name}').then((response) => response.json())")

    tab.wait_for("window.auditView?.viewer.image")
    outlines_by_image = {name: polygonize_labels(labels) for name, labels in true_labels_by_image.items()}
    while (state := fetch_json("state"))["frame"] and state["reviewedCount"] != max_frame_count:
        if not max_frame_count and fetch_json("results")["isComplete"]:
            break
        frame = state["frame"]
        box = shapely.box(*frame["bounds"])
        true_outlines = [outline for outline in outlines_by_image[frame["image"]["name"]] if outline.intersects(box)]
        for shown in frame["outlines"]:
            outline = shapely.geometry.shape(shown["geometry"])
            if match := next((candidate for candidate in true_outlines if is_match(outline, candidate)), None):
                true_outlines.remove(match)
            elif (outline & box).area:
                before_action()
                tab.drag(shown["point"])
        for outline in true_outlines:
            if (outline & box).area and outline.area >= MIN_VISIBLE_AREA:
                before_action()
                tab.drag(*outline.convex_hull.simplify(0.5).exterior.coords)
        fetch_json("state")
        before_action()
        tab.press(Keys.ENTER)
    before_action()
    tab.press("f")
    return state["reviewedCount"]


def is_match(first, second):
    """Return whether the IoU of two geometries exceeds 0.5."""
    return first.intersects(second) and (first & second).area > 0.5 * (first | second).area
