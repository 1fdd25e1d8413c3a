"""A mail server and a webhook on loopback, which record what they receive."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from testbed.network import find_free_port

SECRET = "s3cretT0ken"


class MailServer:
    def __init__(self):
        self.messages = []
        port = find_free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=door@example.com&to=office@example.com"
        self._controller = Controller(self, "127.0.0.1", port, server_hostname="localhost")
        self._controller.start()

    def close(self):
        self._controller.stop()

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"


class Webhook:
    """Answers with `status_code`, and only while `may_answer` is set."""

    def __init__(self):
        self.payloads = []  # of the accepted requests
        self.has_blocked_request = False
        self.status_code = 200
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _WebhookHandler)
        self._server.webhook = self
        self.url = f"json://door:{SECRET}@127.0.0.1:{self._server.server_port}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def list_titles(self):
        return [payload["title"] for payload in self.payloads]


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        webhook = self.server.webhook
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status_code = webhook.status_code
        webhook.has_blocked_request = not webhook.may_answer.is_set()
        webhook.may_answer.wait()
        if status_code == 200:
            webhook.payloads.append(payload)
        self.send_response(status_code)
        self.end_headers()

    def log_message(self, *_):
        pass
