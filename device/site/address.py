"""Parses the URL of a site's server, and decides whether its connections must verify TLS."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from lensfr.errors import SiteError

_EXAMPLE = "Write it like postgresql://admin@server.example/lensfr"
_ALLOWED_PARAMETERS = ("host", "port", "dbname", "user", "sslmode", "sslrootcert")


@dataclass(frozen=True)
class Address:
    """The field names are stored in site.json."""

    host: str  # or the directory of a Unix socket
    port: int
    database: str
    is_verified: bool  # TLS is required, with a certificate that names the host

    def __str__(self) -> str:
        return f"{self.host}:{self.port}/{self.database}"


@dataclass(frozen=True)
class Url:
    address: Address
    user: str | None
    ca_path: Path | None  # the CA certificate; None for the system's trust store


def parse_url(text: str, ca_path: Path | None = None) -> Url:
    """Parse a PostgreSQL URL. No error message quotes `text`, which may contain a password."""
    try:
        url = urlsplit(text.strip())
        host = url.hostname and unquote(url.hostname)
        host_and_port = url.netloc.rpartition("@")[2]
        if host_and_port.upper().startswith("%2F"):  # `hostname` would lower-case a directory
            host = unquote(host_and_port.partition(":")[0])
        parameters = {
            "host": host,
            "port": str(url.port or ""),
            "dbname": unquote(url.path[1:]),
            "user": unquote(url.username or ""),
            **dict(parse_qsl(url.query)),
        }
        port = int(parameters["port"] or 5432)
    except ValueError:
        raise SiteError(f"The URL cannot be read. {_EXAMPLE}, without a password.") from None
    if url.password is not None or "password" in parameters:
        raise SiteError(
            "The URL contains a password, which other users, the shell's history and sudo's log "
            "can see. Leave it out, and type it when asked or give --password-file."
        )
    host = parameters["host"]
    database = parameters["dbname"]
    is_single_server = "@" not in f"{url.path}{url.fragment}" and "," not in (host or "")
    if url.scheme not in ("postgresql", "postgres") or not (host and database and is_single_server):
        raise SiteError(f"The URL must name one server and its database. {_EXAMPLE}.")
    if not parameters.keys() <= set(_ALLOWED_PARAMETERS):
        raise SiteError(f"The URL's parameters may only be {', '.join(_ALLOWED_PARAMETERS)}.")
    ssl_mode = parameters.get("sslmode") or ""
    root_certificate = parameters.get("sslrootcert")
    if not ca_path and root_certificate and root_certificate != "system":
        ca_path = Path(root_certificate)
    if not _is_local(host) and ssl_mode in ("disable", "allow"):
        raise SiteError(
            "A server on another machine needs TLS with a verified certificate. Leave sslmode "
            "out, and give the certificate that signed the server's with --ca."
        )
    is_verified = not host.startswith("/") and (
        not _is_local(host) or bool(ca_path) or ssl_mode.startswith("verify")
    )
    return Url(Address(host, port, database, is_verified), parameters["user"] or None, ca_path)


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.startswith("/")
