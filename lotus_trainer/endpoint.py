"""An OpenAI-compatible server that the user names: the teacher, or the judge."""

import os
from json import JSONDecodeError
from typing import Any
from urllib.parse import urlsplit

from lotus_trainer.errors import LotusError


def check_endpoint(role: str, url: str | None, model: str | None) -> None:
    if bool(url) != bool(model):
        raise LotusError(f"{role}_url and {role}_model go together. Set both.")
    if url and not _is_plain(url):
        raise LotusError(
            f"{role}_url must be a plain http(s) base URL, because the results record it. Put the key in {_key(role)}."
        )


def connect(role: str, url: str, timeout: float = 120) -> Any:
    """A client that retries time-outs, 429s and server errors."""
    import openai

    # Never OPENAI_API_KEY or its organisation: they would go to whichever server is named.
    return openai.OpenAI(
        base_url=url,
        api_key=os.environ.get(_key(role), "").strip() or "none",
        default_headers={"OpenAI-Organization": openai.Omit(), "OpenAI-Project": openai.Omit()},  # type: ignore[dict-item]
        max_retries=4,
        timeout=timeout,
    )


def cause(error: Exception) -> str:
    """Never the server's own message, which may repeat the key."""
    if isinstance(error, JSONDecodeError):
        return "its reply is not JSON"
    return f"HTTP {status}" if (status := getattr(error, "status_code", None)) else type(error).__name__


def failure(role: str, url: str, why: str) -> LotusError:
    return LotusError(f"The {role} at {url} failed ({why}). Check {role}_url, {role}_model and {_key(role)}.")


def _key(role: str) -> str:
    return f"LOTUS_{role.upper()}_API_KEY"


def _is_plain(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and url.isprintable() and "@" not in parts.netloc and not parts.query
