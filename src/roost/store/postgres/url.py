"""Database URLs as people paste them. No error here repeats any part of one, since it may be a password."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode

from roost.environment import unquoted
from roost.errors import SetupError

_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[^@:/?#,\[\]\s]*)(?::(?:[0-9]{1,5})?)?"
_PARTS = re.compile(
    rf"(?P<login>[^@/?#\[\]\n]*@)?(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[^@?#\n]*)?(?:\?(?P<query>[^@#\n]*))?"
)
_BROKEN_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")

# Other drivers' own options, which ours would pass to the server as settings that it does not know.
_IGNORED = re.compile(r"connect_timeout|keepalives\w*|tcp_user_timeout|pgbouncer|\w*statement_cache_size")
_UNSUPPORTED = ("channel_binding", "gssencmode")


@dataclass(frozen=True)
class DatabaseUrl:
    dsn: str = field(repr=False)
    place: str
    """The host and the database, which are safe to print."""


def parse_url(text: str) -> DatabaseUrl:
    url = _URL.fullmatch(unquoted(text))
    if url is None:
        raise _invalid("must look like postgresql://USER:PASSWORD@HOST:5432/DATABASE")
    parts = _PARTS.fullmatch(url["rest"])
    if parts is None or _BROKEN_ESCAPE.search(url["rest"]):
        raise _invalid(
            "cannot be read. Check the port, and percent-encode any special character in the password: "
            "%40 for @, %3A for :, %2F for /, %3F for ?, %23 for # and %25 for %"
        )
    place = parts["hosts"] + (parts["path"] or "")
    query = urlencode(_options(parts["query"] or ""))
    return DatabaseUrl(f"postgresql://{parts['login'] or ''}{place}?{query}".removesuffix("?"), unquote(place))


def _options(query: str) -> dict[str, str]:
    options = {name: value for name, value in parse_qsl(query) if not _IGNORED.fullmatch(name)}
    if mode := options.pop("ssl", None):
        options.setdefault("sslmode", {"true": "require", "false": "disable"}.get(mode.lower(), mode))
    for name in _UNSUPPORTED:
        if options.pop(name, None) == "require":
            raise _invalid(f"asks for {name}=require, which is not supported. Use sslmode=verify-full in its place")
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        if name in options and not os.access(options[name], os.R_OK):
            raise _invalid(f"has an {name} that is not a file that this user can read")
    return options


def _invalid(problem: str) -> SetupError:
    return SetupError("invalid_database_url", f"The database URL (ROOST_DATABASE_URL) {problem}.")
