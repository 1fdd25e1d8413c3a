"""A daemon that serves its console, and a page object for a browser tab on that console."""

import shutil
import ssl
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from testbed.hardware import CliProcess, wait_until
from testbed.network import create_certificate, find_free_port

TOKEN = "a-token-for-these-tests"
BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
START_TIMEOUT_SECONDS = 180
REQUEST_TIMEOUT_SECONDS = 90


def find_browser():
    """Return the path of a Chromium on PATH, or else skip the test."""
    for name in BROWSER_NAMES:
        if path := shutil.which(name):
            return path
    pytest.skip(f"none of {', '.join(BROWSER_NAMES)} is on PATH; install Debian's chromium")


def list_operations(schema):
    """Return the method, path and definition of each operation in the OpenAPI `schema`."""
    return [
        (method.upper(), path, operation)
        for path, operations in schema["paths"].items()
        for method, operation in operations.items()
    ]


class RunningConsole:
    """Runs the daemon of `commands.home` with its console behind TLS. `api` is a client of it."""

    def __init__(self, commands, config, *run_options, **environment):
        address = f"127.0.0.1:{find_free_port()}"
        self.certificate_path, key_path = create_certificate(commands.home.parent)
        commands.write_config(
            f'{config}[console]\nlisten = "{address}"\n'
            f'certificate = "{self.certificate_path}"\nkey = "{key_path}"'
        )
        self.commands = commands
        self.url = f"https://{address}"
        self.api = httpx.Client(
            base_url=f"{self.url}/api",
            headers={"Authorization": f"Bearer {TOKEN}"},
            verify=ssl.create_default_context(cafile=self.certificate_path),
            timeout=REQUEST_TIMEOUT_SECONDS,
            trust_env=False,
        )
        self._arguments = ("run", *run_options, "--console", address, "--json")
        self._environment = environment | {"LENSFR_TOKEN": TOKEN}
        self.start_daemon()

    def start_daemon(self):
        daemon = CliProcess(self.commands.home, *self._arguments, **self._environment)
        self.daemon = daemon
        try:
            wait_until(
                lambda: daemon.get_events("started") or daemon.popen.poll(), START_TIMEOUT_SECONDS
            )
            daemon.wait_for_event("started")
        except AssertionError:
            daemon.close()
            raise

    @property
    def console_pid(self):
        daemon_pid = self.daemon.popen.pid
        child_pids = Path(f"/proc/{daemon_pid}/task/{daemon_pid}/children").read_text().split()
        return next(
            int(pid)
            for pid in child_pids
            if b"console" in Path(f"/proc/{pid}/cmdline").read_bytes()
        )

    def close(self):
        self.api.close()
        self.daemon.close()


class ConsoleTab:
    """Finds controls by their accessible names. `tab[selector]` is a CSS locator."""

    def __init__(self, page):
        self.page = page
        self.dialog = page.get_by_role("dialog")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        self.click_button("Sign in")

    def open_view(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name).click()

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_button(self, name):
        self.get_button(name).click()

    def get_field(self, label):
        scope = self.dialog if self.dialog.is_visible() else self.page
        return scope.get_by_label(label, exact=True)

    def select_option(self, label, option):
        self.page.get_by_role("combobox", name=label).select_option(label=option)

    def get_person_row(self, name):
        return self["#directory li button"].filter(has=self.page.get_by_text(name, exact=True))

    def open_person(self, name):
        self.get_person_row(name).click()
        expect(self.get_field("Name")).to_have_value(name)

    def submit_dialog(self, button_name="Save"):
        """Click a button in the dialog, and wait until the dialog has closed."""
        self.dialog.get_by_role("button", name=button_name, exact=True).click()
        expect(self.dialog).to_be_hidden()

    def download_file(self, button_name):
        """Click a button, and return the path of the file that it downloads."""
        with self.page.expect_download() as download:
            self.click_button(button_name)
        return download.value.path()

    def hold_request(self, path):
        """Hold back the next request to `path`, and return a function that lets it continue."""
        routes = []
        self.page.route(f"**/api/{path}", lambda route: routes.append(route), times=1)

        def release_request():
            while not routes:
                self.page.wait_for_timeout(50)
            routes[0].continue_()

        return release_request

    def expect_text(self, selector, text):
        expect(self[selector]).to_contain_text(text)
