"""What all requests share: waits between attempts, and removing secrets from messages."""

from __future__ import annotations

import logging
import os
import random
import re
import time
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from conservai_geo.errors import InputError

_ATTEMPTS = 6
# Quotas run by the minute, and by default the waits between this many attempts outlast one.
_ATTEMPTS_OVER_QUOTA = 8

# As OpenSSL, curl and Windows word it.
_CERTIFICATE = re.compile(r"(certificate[ :]|trust anchors|SEC_E_UNTRUSTED|CERT_TRUST)[^'\"()]*")
_QUERY = re.compile(r"\?[^\s'\"]*=[^\s'\"]*")
_USER = re.compile(r"(?<=://)[^/\s@]+@")


def is_remote(href: str) -> bool:
    """Say whether an address is read over the network."""
    return href.startswith(("http://", "https://", "s3://"))


def first_wait() -> float:
    """Return the seconds to wait after a first failure. Each later wait is twice the last."""
    text = os.environ.get("CONSERVAI_RETRY_WAIT", "0.5")
    if not re.fullmatch(r"\d*\.?\d+", text):
        raise InputError(f"CONSERVAI_RETRY_WAIT is {text!r}. Set it to a number of seconds.")
    return float(text)


def attempts(url: str, problems: Sequence[str]) -> Iterator[int]:
    """Count attempts from 0, waiting longer before each. Jitter keeps threads out of step.

    The caller adds to `problems` what went wrong with each. Waiting cannot fix an untrusted
    certificate, so that raises a `ConnectionError` at once.
    """
    for attempt in range(_ATTEMPTS_OVER_QUOTA):
        if problems and (fault := _CERTIFICATE.search(problems[-1])):
            raise ConnectionError(
                f"The certificate of {urlsplit(url).hostname} cannot be verified "
                f"({fault[0].strip()}). If your organisation inspects HTTPS traffic, ask its IT "
                "staff for its certificates as one PEM file. Set the environment variable "
                "REQUESTS_CA_BUNDLE to that file's path, on every worker too if you use a cluster."
            )
        if attempt >= _ATTEMPTS and not re.search(r"\b429\b", problems[-1]):
            return
        if attempt:
            time.sleep(first_wait() * 2 ** (attempt - 1) * random.uniform(1, 1.5))
        yield attempt


def first_cause(error: BaseException) -> str:
    """Return the message of the error that began a chain, without any secret."""
    while error.__cause__ is not None:
        error = error.__cause__
    return redact(error).strip().rstrip(".")


def redact(text: object) -> str:
    """Remove signatures and passwords from the addresses in a text.

    >>> redact("cannot open 'https://me:pw@example.org/B04.tif?se=2030&sig=abc'")
    "cannot open 'https://example.org/B04.tif'"
    """
    return _USER.sub("", _QUERY.sub("", str(text)))


def redact_logs(*loggers: str) -> None:
    """Make libraries that log whole addresses leave their secrets out."""
    for name in loggers:
        logging.getLogger(name).addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if (clean := redact(message)) != message:
        record.msg, record.args = clean, ()
    return True
