"""The two bearer tokens. Each comes from the environment, or else is made once and kept with the ledger."""

import os
import re
import secrets
from contextlib import suppress
from hmac import compare_digest

from eloledger.service.routing import Access
from eloledger_ledger.store import Store
from eloledger_model.errors import InputError

VARIABLES = {Access.GAME: "ELOLEDGER_TOKEN", Access.ADMIN: "ELOLEDGER_ADMIN_TOKEN"}
FILES = {Access.GAME: "service/token", Access.ADMIN: "service/admin-token"}


class Tokens:
    def __init__(self, game: str, admin: str) -> None:
        _check_apart(game, admin)
        self._game, self._admin = game.encode(), admin.encode()

    @classmethod
    def of(cls, store: Store) -> Tokens:
        """Makes those that are missing."""
        return cls(*(find(store, access) or _make(store, access) for access in (Access.GAME, Access.ADMIN)))

    def access(self, authorization: bytes) -> Access:
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() == b"bearer":
            if compare_digest(token := token.lstrip(), self._game):
                return Access.GAME
            if compare_digest(token, self._admin):
                return Access.ADMIN
        return Access.OPEN


def find(store: Store, access: Access) -> str | None:
    if token := _from_environment(access):
        return token
    try:
        return _checked(f"{store}/{FILES[access]}", bytes(store.read(FILES[access])).decode(errors="replace"))
    except FileNotFoundError:
        return None


def check_environment() -> None:
    """For refusing a bad token before anything slow has started."""
    _check_apart(_from_environment(Access.GAME), _from_environment(Access.ADMIN))


def _check_apart(game: str | None, admin: str | None) -> None:
    if game and game == admin:
        raise InputError(f"{VARIABLES[Access.ADMIN]} must differ from {VARIABLES[Access.GAME]}.")


def _from_environment(access: Access) -> str | None:
    given = os.environ.get(VARIABLES[access])
    return None if given is None else _checked(VARIABLES[access], given)


def _make(store: Store, access: Access) -> str:
    with suppress(FileExistsError):  # Another front end was quicker.
        store.create(FILES[access], [f"{secrets.token_urlsafe(32)}\n".encode()])
    token = find(store, access)
    assert token
    return token


def _checked(source: str, text: str) -> str:
    if not re.fullmatch(r"[!-~]+", token := text.strip()):
        raise InputError(f"{source} must hold a token: ASCII, without spaces, and not empty.")
    return token
