"""A temporary PostgreSQL cluster on loopback, and a proxy that simulates network failures."""

import os
import secrets
import selectors
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from testbed.hardware import wait_until
from testbed.network import create_certificate, find_free_port

PASSWORD = "the administrator's secret"


def find_bin_directory():
    """Return the directory of the `postgres` on PATH, or else of Debian's newest, or None."""
    if path := shutil.which("postgres"):
        return Path(path).resolve().parent
    directories = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    return max(directories, key=lambda path: float(path.parent.name), default=None)


class Cluster:
    """Configured as the manual says: TLS, passwords, and an administrator who is no superuser."""

    def __init__(self, **settings):
        self._bin_directory = find_bin_directory()
        if self._bin_directory is None:
            pytest.skip("postgresql is not installed")
        self.port = find_free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.directory = Path(tempfile.mkdtemp(prefix="lensfr-postgres-"))
        self.log = self.directory / "log"
        self._data_directory = self.directory / "data"
        self.ca, key_path = create_certificate(self.directory)
        key_path.chmod(0o600)
        if self._user:
            shutil.chown(self.directory, self._user)
            shutil.chown(key_path, self._user)
        authentication = "--auth-local=trust", "--auth-host=scram-sha-256"
        self.run_tool(
            "initdb", "-Uroot", "-EUTF8", "--no-sync", *authentication, self._data_directory
        )
        self._settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": self.directory,
            "ssl": "on",
            "ssl_cert_file": self.ca,
            "ssl_key_file": key_path,
            "shared_buffers": "32MB",
            **settings,
        }
        self.start()
        self.execute("postgres", f"CREATE ROLE admin LOGIN CREATEROLE PASSWORD $${PASSWORD}$$")

    def run_tool(self, name, *arguments):
        environment = {"PGHOST": str(self.directory), "PGPORT": str(self.port), "PGUSER": "root"}
        subprocess.run(
            [self._bin_directory / name, *arguments],
            check=True,
            capture_output=True,
            user=self._user,
            cwd="/",
            env=environment,
            timeout=120,
        )

    def start(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with self.log.open("ab") as log:
            command = [self._bin_directory / "postgres", "-D", self._data_directory, *options]
            self._process = subprocess.Popen(command, stderr=log, user=self._user, cwd="/")
        wait_until(self._is_ready, 60)

    def stop(self):
        """Stop immediately, as in a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)

    def close(self):
        self.stop()
        shutil.rmtree(self.directory)

    def create_database(self, options=""):
        name = f"site_{secrets.token_hex(4)}"
        self.execute("postgres", f"CREATE DATABASE {name} OWNER admin {options}")
        return name

    def format_url(self, database, port=None, user="admin"):
        return f"postgresql://{user}@127.0.0.1:{port or self.port}/{database}"

    def execute(self, database, query):
        """Run `query` as the superuser, and return its rows."""
        with psycopg.connect(
            host=str(self.directory), port=self.port, user="root", dbname=database, autocommit=True
        ) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    def _is_ready(self):
        assert self._process.poll() is None, self.log.read_text()
        with suppress(psycopg.OperationalError):
            return self.execute("postgres", "SELECT 1")


class NetworkProxy:
    """Forwards one unit's connections to the cluster.

    Its `state` is "up", "cut" (connections are closed) or "silent" (data is discarded).
    """

    def __init__(self, cluster):
        self.state = "up"
        self._target = "127.0.0.1", cluster.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._selector = selectors.DefaultSelector()
        self._peers = {}
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self.state = "closed"
        self._thread.join()

    def _run(self):
        with self._listener, self._selector:
            self._selector.register(self._listener, selectors.EVENT_READ)
            while self.state != "closed":
                readable = [key.fileobj for key, _ in self._selector.select(0.05)]
                if self.state == "cut":
                    self._close_sockets(*self._peers)
                for connection in readable:
                    if connection is self._listener:
                        self._accept_connection()
                    elif connection in self._peers:
                        self._forward_data(connection)
            self._close_sockets(*self._peers)

    def _accept_connection(self):
        client = self._listener.accept()[0]
        server = socket.socket()
        if self.state == "cut" or server.connect_ex(self._target):
            self._close_sockets(client, server)
            return
        self._peers |= {client: server, server: client}
        for connection in (client, server):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(connection, selectors.EVENT_READ)

    def _forward_data(self, source):
        with suppress(OSError):
            if data := source.recv(1 << 16):
                self._peers[source].sendall(b"" if self.state == "silent" else data)
                return
        self._close_sockets(source, self._peers[source])

    def _close_sockets(self, *connections):
        for connection in connections:
            if self._peers.pop(connection, None):
                self._selector.unregister(connection)
            connection.close()
