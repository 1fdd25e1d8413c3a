"""The tests of a module share one browser and one daemon, because both are slow to start."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import lensfr
from testbed.commands import CliHarness
from testbed.hardware import FakeCamera, FakeRelayBoard
from tests.support.browser import TOKEN, ConsoleTab, RunningConsole, find_browser

BROWSER_ARGUMENTS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
BROWSER_TIMEOUT_MS = 60_000
LAPTOP_VIEWPORT = {"width": 1180, "height": 900}


@pytest.fixture(scope="module")
def browser():
    executable_path = find_browser()
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=executable_path, args=BROWSER_ARGUMENTS
        )
        expect.set_options(timeout=BROWSER_TIMEOUT_MS)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def _shared_console(_calibrated_home, frames, tmp_path_factory):
    directory = tmp_path_factory.mktemp("console")
    commands = CliHarness(shutil.copytree(_calibrated_home, directory / "home"))
    commands.run("enroll", "Ada", frames.member)
    board = FakeRelayBoard(directory / "relay")
    camera = FakeCamera(directory / "camera.json")
    camera.set(scene=frames.nobody)
    config = f"trust_clock = true\n{board.config()}"
    console = RunningConsole(commands, config, FAKE_CAMERA=camera.path)
    console.board = board
    console.camera = camera
    yield console
    console.close()
    board.unplug()


@pytest.fixture
def console(_shared_console, frames):
    """Yield a running console, with Ada enrolled, and reset its gallery afterwards.

    Its `board` and `camera` are fakes, and its `installation` is the Python API of the same door.
    """
    with lensfr.Installation(_shared_console.commands.home, by="shell") as installation:
        _shared_console.installation = installation
        yield _shared_console
        _shared_console.camera.set(scene=frames.nobody, fault=None)
        for person in installation.people.all():
            if person.name != "Ada":
                installation.people.remove(person.name)
        installation.people.change(
            "Ada", enabled=True, hours=None, expires=None, card=None, groups=()
        )
        for group in installation.groups.all():
            installation.groups.remove(group.name)


@pytest.fixture
def open_tab(browser):
    """Yield a function that signs in to a console in a new browser context.

    The test fails if a page throws, opens a native dialog, or requests another origin.
    """
    contexts = []
    violations = []

    def open_signed_in_tab(console, view="Door", token=TOKEN, **context_options):
        def check_request(request):
            if not request.url.startswith((console.url, "data:", "blob:")):
                violations.append(request.url)

        def dismiss_native_dialog(dialog):
            violations.append(dialog.message)
            dialog.dismiss()

        context_options.setdefault("viewport", LAPTOP_VIEWPORT)
        context = browser.new_context(ignore_https_errors=True, **context_options)
        contexts.append(context)
        context.set_default_timeout(BROWSER_TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", violations.append)
        page.on("dialog", dismiss_native_dialog)
        page.on("request", check_request)
        page.on("requestfailed", lambda request: print(request.url[:99], request.failure))
        page.goto(console.url)
        tab = ConsoleTab(page)
        tab.sign_in(token)
        tab.open_view(view)
        return tab

    yield open_signed_in_tab
    for context in contexts:
        context.close()
    assert violations == []
