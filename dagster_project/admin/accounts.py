"""Who may use the console. Of every token, link and cookie only a hash is stored."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Literal

import sqlalchemy as sa

from dagster_project.admin.tables import admin_sessions, admins
from table_sync.model import NotFound, Refused, Report, by_action
from table_sync.registry import Lock, disown, hold

Kind = Literal["link", "cookie"]

FIRST_ADMIN = "admin"
NAME_LENGTH = 100
LIFETIMES: dict[Kind, timedelta] = {"link": timedelta(hours=1), "cookie": timedelta(days=14)}


class Admin(Report):
    """The name is also the `owner_user_id` of the admin's workers."""

    name: str
    created_at: datetime


class NewAdmin(Report):
    name: str
    token: str


def add_admin(engine: sa.Engine, name: str) -> NewAdmin:
    name = name.strip()
    if not 0 < len(name) <= NAME_LENGTH or not name.isprintable():
        raise Refused(f"An admin's name is 1 to {NAME_LENGTH} printable characters.", "name")
    with engine.begin() as connection:
        hold(connection, Lock.SETUP)
        if taken := connection.scalar(sa.select(admins.c.name).where(_is_named(name))):
            raise Refused(f"There is already an admin {taken}. For a new token, remove them first.", "name")
        return _insert(connection, name)


def list_admins(engine: sa.Engine) -> list[Admin]:
    with engine.connect() as connection:
        rows = connection.execute(admins.select().order_by(admins.c.id))
        return [Admin(name=row.name, created_at=row.created_at) for row in rows]


def remove_admin(engine: sa.Engine, name: str) -> Admin:
    """Ends the admin's sessions. Their workers lose the owner, so that every admin hears of a failure."""
    with engine.begin() as connection:
        removal = admins.delete().where(_is_named(name.strip())).returning(admins)
        row = connection.execute(removal).first() if name.isprintable() else None
        if row is None:
            raise _no_admin(name)
        disown(connection, row.name)
        return Admin(name=row.name, created_at=row.created_at)


def new_link(engine: sa.Engine) -> tuple[str, str]:
    """The oldest admin's name and a code that signs them in once. Makes an admin when there is none."""
    oldest = admins.select().order_by(admins.c.id).limit(1)
    with engine.begin() as connection:
        hold(connection, Lock.SETUP)
        if connection.execute(oldest).first() is None:
            _insert(connection, FIRST_ADMIN)
        admin = connection.execute(oldest).one()
        return admin.name, _open_session(connection, admin.id, "link")


def link_for(engine: sa.Engine, name: str) -> tuple[str, str]:
    """The admin's name as it is stored, and a code that signs them in once."""
    with engine.begin() as connection:
        named = admins.select().where(_is_named(name.strip()))
        admin = connection.execute(named).first() if name.isprintable() else None
        if admin is None:
            raise _no_admin(name)
        return admin.name, _open_session(connection, admin.id, "link")


def sign_in_link(console_url: str, code: str) -> str:
    address = console_url.strip().rstrip("/")
    return f"{address if '://' in address else f'http://{address}'}/sign-in?code={code}"


def cookie_for_link(engine: sa.Engine, code: str) -> str | None:
    """Uses the link up."""
    used = admin_sessions.delete().where(_is_session(code, "link")).returning(admin_sessions.c.admin_id)
    return _cookie_for(engine, used)


def cookie_for_token(engine: sa.Engine, token: str) -> str | None:
    return _cookie_for(engine, sa.select(admins.c.id).where(admins.c.token_hash == _hashed(token)))


def admin_with_token(engine: sa.Engine, token: str) -> str | None:
    return _name(engine, sa.select(admins.c.name).where(admins.c.token_hash == _hashed(token)))


def admin_with_cookie(engine: sa.Engine, cookie: str) -> str | None:
    return _name(engine, sa.select(admins.c.name).join(admin_sessions).where(_is_session(cookie, "cookie")))


def end_session(engine: sa.Engine, cookie: str) -> None:
    with engine.begin() as connection:
        connection.execute(admin_sessions.delete().where(_is_session(cookie, "cookie")))


def _no_admin(name: str) -> NotFound:
    return NotFound(f"There is no admin {name!r}.", "name", by_action("To see the admins", "admin list"))


def _insert(connection: sa.Connection, name: str) -> NewAdmin:
    # The prefix tells people and secret scanners what they have found.
    token = f"rowferry_{secrets.token_urlsafe()}"
    connection.execute(admins.insert().values(name=name, token_hash=_hashed(token)))
    return NewAdmin(name=name, token=token)


def _cookie_for(engine: sa.Engine, find_admin_id: sa.Executable) -> str | None:
    with engine.begin() as connection:
        admin_id = connection.execute(find_admin_id).scalar()
        return None if admin_id is None else _open_session(connection, admin_id, "cookie")


def _open_session(connection: sa.Connection, admin_id: int, kind: Kind) -> str:
    connection.execute(admin_sessions.delete().where(admin_sessions.c.expires_at < sa.func.now()))
    secret = secrets.token_urlsafe()
    connection.execute(
        admin_sessions.insert().values(
            token_hash=_hashed(secret),
            admin_id=admin_id,
            kind=kind,
            expires_at=sa.func.now() + LIFETIMES[kind],
        )
    )
    return secret


def _name(engine: sa.Engine, query: sa.Executable) -> str | None:
    with engine.connect() as connection:
        name: str | None = connection.execute(query).scalar()
        return name


def _is_named(name: str) -> sa.ColumnElement[bool]:
    return sa.func.lower(admins.c.name) == sa.func.lower(name)


def _is_session(secret: str, kind: Kind) -> sa.ColumnElement[bool]:
    columns = admin_sessions.c
    return sa.and_(
        columns.token_hash == _hashed(secret), columns.kind == kind, columns.expires_at > sa.func.now()
    )


def _hashed(secret: str) -> str:
    """The secrets are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
