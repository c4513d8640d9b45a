"""The user's S3 keys, and Planetary Computer's tokens."""

from __future__ import annotations

import os
import threading
from urllib.parse import urlsplit

from conservai_geo.errors import InputError
from conservai_geo.imagery.network import first_cause
from conservai_geo.imagery.profiles import Access, Profile

TOKEN_TIMEOUT_SECONDS = 15
_SHORTEST_TOKEN_LIFE_SECONDS = 60

_signing = threading.Lock()


class SigningError(ConnectionError):
    """The token service gave no token."""


def s3_keys(profile: Profile) -> tuple[str, str] | None:
    """Return the key and the secret from the variables that a profile names, if it names any."""
    names = (profile.access.s3_key_variable or "", profile.access.s3_secret_variable or "")
    if not any(names):
        return None
    key, secret = (os.environ.get(name, "").strip() for name in names)
    if not (key and secret):
        raise InputError(
            f"The catalog {profile.name} needs your S3 keys. Set the environment variables "
            f"{names[0]} and {names[1]}, on every worker too if you use a cluster."
        )
    return key, secret


def s3_options(profile: Profile) -> dict[str, str]:
    """Return GDAL's settings for a provider's S3 store.

    There are always either keys or the setting not to sign. With neither, GDAL would search for
    credentials, and ask the cloud metadata address for some.
    """
    access, keys = profile.access, s3_keys(profile)
    options = {"AWS_NO_SIGN_REQUEST": "NO" if keys else "YES"}
    if access.s3_endpoint:
        endpoint = urlsplit(access.s3_endpoint)
        options["AWS_S3_ENDPOINT"] = endpoint.netloc
        options["AWS_HTTPS"] = "YES" if endpoint.scheme == "https" else "NO"
        options["AWS_VIRTUAL_HOSTING"] = "FALSE"
    if access.s3_region:
        options["AWS_REGION"] = options["AWS_DEFAULT_REGION"] = access.s3_region
    if keys:
        options["AWS_ACCESS_KEY_ID"], options["AWS_SECRET_ACCESS_KEY"] = keys
        options["AWS_SESSION_TOKEN"] = ""
    return options


def signed(href: str, access: Access, failed: str | None) -> str:
    """Add a Planetary Computer token where a host needs one, other than that of `failed`."""
    parts = urlsplit(href)
    host = parts.hostname or ""
    if not host.endswith(access.signed_hosts):
        return href
    account, container = host.split(".")[0], parts.path.lstrip("/").partition("/")[0]
    # One thread asks for all. The others wait no longer for it than it does for the service.
    if not _signing.acquire(timeout=TOKEN_TIMEOUT_SECONDS):
        raise SigningError("the token service timed out")
    try:
        return f"{href.partition('?')[0]}?{_token(account, container, failed or '')}"
    except OSError as error:
        raise SigningError(f"the token service failed: {first_cause(error)}") from None
    except (ValueError, TypeError):
        raise SigningError("the token service sent no token") from None
    finally:
        _signing.release()


def _token(account: str, container: str, failed: str) -> str:
    """Do what `planetary_computer.sas.get_token` does, which cannot be given a timeout."""
    from planetary_computer.sas import TOKEN_CACHE, SASToken
    from planetary_computer.settings import Settings

    from conservai_geo.imagery.session import session

    settings = Settings.get()
    url = f"{settings.sas_url}/{account}/{container}"
    known = TOKEN_CACHE.get(url)
    if not known or known.ttl() < _SHORTEST_TOKEN_LIFE_SECONDS or failed.endswith(known.token):
        key = settings.subscription_key
        headers = {"Ocp-Apim-Subscription-Key": key} if key else {}
        reply = session().get(url, headers=headers, timeout=TOKEN_TIMEOUT_SECONDS)
        reply.raise_for_status()
        known = TOKEN_CACHE[url] = SASToken(**reply.json())
    return known.token
