"""Servers and certificates that tests set up on this machine's loopback address."""

import shutil
import socket
import subprocess

import pytest


def require_executable(name):
    """Return the path of the executable `name`, or skip the test if it is not installed."""
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as test_socket:
        return test_socket.getsockname()[1]


def is_listening(port):
    with socket.socket() as test_socket:
        return test_socket.connect_ex(("127.0.0.1", port)) == 0


def create_certificate(directory, name="own"):
    """Create a self-signed certificate for 127.0.0.1, and return its path and its key's path."""
    paths = directory / f"{name}.crt", directory / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=door"
    alternative_name = "-addext", "subjectAltName=IP:127.0.0.1"
    command = [
        require_executable("openssl"),
        *options.split(),
        *alternative_name,
        "-out",
        paths[0],
        "-keyout",
        paths[1],
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    return paths
