"""The operations that need an administrator's login: the schema, and each member's own role."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lensfr.device.gallery.names import build_search_text, compute_name_key
from lensfr.device.site.address import parse_url
from lensfr.device.site.connection import PasswordError, SiteConnection
from lensfr.device.site.door_reports import has_operations
from lensfr.device.site.membership import Login
from lensfr.device.site.sync import check_schema_version
from lensfr.errors import SiteError

# isort: split
# Imported after `connection`, which reports a missing psycopg.
from psycopg.sql import SQL, Identifier, Literal

_CREATE_ROLE = """
    CREATE ROLE {role} LOGIN PASSWORD {verifier};
    GRANT {role} TO CURRENT_USER;
    GRANT CONNECT ON DATABASE {database} TO {role};
    GRANT USAGE ON SCHEMA lensfr TO {role};
    GRANT SELECT ON ALL TABLES IN SCHEMA lensfr TO {role};
    GRANT EXECUTE ON FUNCTION
        lensfr.take_turn, lensfr.add_face, lensfr.put, lensfr.add_events, lensfr.confirm,
        lensfr.leave
    TO {role}
"""
_OTHER_SCHEMA_OWNER = """
    SELECT pg_get_userbyid(nspowner) FROM pg_namespace
    WHERE nspname = 'lensfr' AND pg_get_userbyid(nspowner) != current_user
"""
_ROLES_WITHOUT_MEMBER = """
    SELECT DISTINCT rolname
    FROM pg_namespace, aclexplode(nspacl) JOIN pg_roles ON pg_roles.oid = grantee
    WHERE nspname = 'lensfr' AND grantee != nspowner AND rolname ~ '^lensfr_.*_[0-9a-f]{8}$'
        AND rolname NOT IN (SELECT role FROM lensfr.members)
"""
# Concurrent grants on one object fail instead of waiting, so this lock serialises them.
_LOCK_GRANTS = "SELECT pg_advisory_xact_lock(hashtext('lensfr'))"


@contextmanager
def connect_as_administrator(
    url_text: str, password: str | Callable[[], str] | None, ca_path: Path | None
) -> Iterator[tuple[SiteConnection, Login]]:
    """Yield a connection and its login. A callable `password` runs only if the server needs it."""
    url = parse_url(url_text, ca_path)
    if url.ca_path and not url.ca_path.is_file():
        raise SiteError(f"{url.ca_path} is not a file. Give the server's certificate with --ca.")
    login = Login(url.address, url.user, None if callable(password) else password, url.ca_path)
    try:
        connection = SiteConnection(login)
    except PasswordError:
        if not callable(password):
            raise
        connection = SiteConnection(replace(login, password=password()))
    with connection:
        yield connection, login


def create_schema(admin: SiteConnection) -> None:
    """Create the site's tables and functions, or those that it lacks."""
    with admin.begin_transaction():
        admin.execute(_LOCK_GRANTS)
        if not _has_schema(admin):
            _check_encoding(admin)
            _run_script(admin, "schema.sql")
        check_schema_version(admin.execute("SELECT format FROM lensfr.site"))
        if not admin.execute("SELECT 1 WHERE to_regproc('lensfr.redact_actors') IS NOT NULL"):
            _run_script(admin, "redaction.sql")
        if not has_operations(admin):
            _run_script(admin, "operations.sql")
        admin.commit()


def create_role(admin: SiteConnection, admin_login: Login, member_name: str) -> Login:
    """Create a role with a random suffix, so that no replaced unit can use it. Return its login."""
    prefix = re.sub("[^a-z0-9]+", "_", build_search_text(member_name))[:30]
    role = f"lensfr_{prefix}_{secrets.token_hex(4)}"
    password = secrets.token_urlsafe(32)
    with admin.begin_transaction():
        admin.execute(_LOCK_GRANTS)
        admin.execute(
            SQL(_CREATE_ROLE).format(
                role=Identifier(role),
                verifier=Literal(admin.compute_password_verifier(role, password)),
                database=Identifier(admin_login.address.database),
            )
        )
        # From PostgreSQL 16, altering a role needs its ADMIN option, which only its creator has.
        for (owner,) in admin.execute(_OTHER_SCHEMA_OWNER):
            grant = SQL("GRANT {} TO {} WITH ADMIN OPTION")
            admin.execute(grant.format(Identifier(role), Identifier(owner)))
        admin.commit()
    return replace(admin_login, user=role, password=password)


def drop_role(admin: SiteConnection, role: str) -> None:
    """Drop `role` and terminate its connections, in the caller's transaction."""
    admin.execute(_LOCK_GRANTS)
    if admin.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", role):
        admin.execute(SQL("ALTER ROLE {} NOLOGIN").format(Identifier(role)))
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", role
        )
        admin.execute(SQL("DROP OWNED BY {0}; DROP ROLE {0}").format(Identifier(role)))


def find_role(admin: SiteConnection, member_name: str) -> str | None:
    members = admin.execute("SELECT name, role FROM lensfr.members") if _has_schema(admin) else []
    return next(
        (role for name, role in members if compute_name_key(name) == compute_name_key(member_name)),
        None,
    )


def is_connected(admin: SiteConnection, role: str) -> bool:
    """Return whether `role` has a connection and a recent heartbeat.

    The server keeps the connection of a unit that has lost power for a long time.
    """
    query = """
        SELECT 1 FROM pg_stat_activity JOIN lensfr.members ON usename = role
        WHERE role = %s AND heard > now() - interval '30s'
    """
    return bool(admin.execute(query, role))


def shut_out_member(admin: SiteConnection, member_name: str) -> None:
    """Delete the member and its role, and any role that an interrupted join has left behind."""
    role = find_role(admin, member_name)
    if role is None:
        raise SiteError(f"The site has no door {member_name!r}. See `lensfr site status`.")
    with admin.begin_transaction():
        drop_role(admin, role)
        admin.execute("DELETE FROM lensfr.members WHERE role = %s", role)
        for (orphaned_role,) in admin.execute(_ROLES_WITHOUT_MEMBER):
            drop_role(admin, orphaned_role)
        admin.commit()


def _run_script(admin: SiteConnection, file_name: str) -> None:
    admin.execute(Path(__file__).with_name(file_name).read_text("utf-8"), timeout=60)


def _has_schema(admin: SiteConnection) -> bool:
    return bool(admin.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'lensfr'"))


def _check_encoding(admin: SiteConnection) -> None:
    ((encoding,),) = admin.execute("SHOW server_encoding")
    if encoding != "UTF8":
        raise SiteError(
            f"The database's encoding is {encoding}, and names need UTF8. Create the database "
            "with `createdb -E UTF8 -T template0`."
        )
