"""A real mosquitto, with a password and TLS."""

import getpass
import subprocess

from paho.mqtt.client import CallbackAPIVersion, Client

from testbed.hardware import wait_until
from testbed.network import create_certificate, find_free_port, is_listening, require_executable


class Broker:
    def __init__(self, directory, keys=None):
        self.directory = directory
        self.port = find_free_port()
        self.process = None
        self.clients = []
        self.certificate, key = keys or create_certificate(directory)
        passwords = [
            require_executable("mosquitto_passwd"),
            "-b",
            "-c",
            directory / "passwords",
            "door",
            "secret",
        ]
        subprocess.run(passwords, check=True)
        (directory / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n"
            f"certfile {self.certificate}\nkeyfile {key}\npassword_file {directory}/passwords\n"
            f"persistence true\npersistence_location {directory}/\nlog_dest none\n"
        )

    def config(self, password="secret", ca_file=None):
        return (
            f'[mqtt]\nhost = "127.0.0.1"\nport = {self.port}\nusername = "door"\n'
            f'password = "{password}"\nca_file = "{ca_file or self.certificate}"\n'
        )

    def start(self):
        self.process = subprocess.Popen(
            [require_executable("mosquitto"), "-c", self.directory / "mosquitto.conf"]
        )
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        while self.clients:
            self.clients.pop().disconnect()
        if self.process:
            self.process.terminate()
            self.process.wait()

    def listen(self):
        """A function that gives a topic's payloads. Its session outlasts the broker's restart."""
        client, heard, ready = Client(CallbackAPIVersion.VERSION2, "ha", False), [], []
        client.username_pw_set("door", "secret")
        client.tls_set(str(self.certificate))
        client.on_message = lambda _, __, message: heard.append(message)
        client.on_subscribe = lambda *_: ready.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        self.clients.append(client)
        wait_until(lambda: ready)
        return lambda topic: [m.payload.decode() for m in heard if m.topic == topic]
