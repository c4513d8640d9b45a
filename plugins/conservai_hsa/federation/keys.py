"""A federation's keys. Whoever holds this folder is the operator, and alone can enrol a site.

The folder has ``authority.pem`` and ``coordinator.pem`` (each a key and its certificate), and a
certificate for each enrolled site in ``sites``. A site's file adds the authority's certificate.
"""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from conservai_geo import InputError

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PEM = serialization.Encoding.PEM
_SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}")
_LIFE = timedelta(days=5 * 365)
_NO_KEY = (
    OSError,
    ValueError,
    TypeError,
    InvalidSignature,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
)


@dataclass(frozen=True)
class Identity:
    """A private key, its certificate, and the certificate of the authority that signed it."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    authority: x509.Certificate

    @classmethod
    def read(cls, path: Path) -> Identity:
        try:
            content = path.read_bytes()
            key = serialization.load_pem_private_key(content, None)
            certificate, authority = x509.load_pem_x509_certificates(content)
            if not isinstance(key, ec.EllipticCurvePrivateKey):
                raise TypeError(key)
            if key.public_key() != certificate.public_key():
                raise ValueError("The certificate is another key's.")
            certificate.verify_directly_issued_by(authority)
        except _NO_KEY as error:
            raise InputError(
                f"{path} is missing, damaged, or no key from `conservai hsa keys` or `enrol`."
            ) from error
        if certificate.not_valid_after_utc < datetime.now(UTC):
            raise InputError(f"{path} has expired. The operator must make new keys.")
        return cls(key, certificate, authority)

    def pem(self) -> tuple[bytes, bytes, bytes]:
        """Return the key, the certificate and the authority's certificate."""
        plain = serialization.NoEncryption()
        key = self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain)
        return key, self.certificate.public_bytes(_PEM), self.authority.public_bytes(_PEM)

    def write(self, path: Path) -> None:
        """Write a new file that only its owner can read."""
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError as error:
            raise InputError(f"{path} exists already, and a key is never overwritten.") from error
        with os.fdopen(descriptor, "wb") as file:
            file.write(b"".join(self.pem()))


def make_keys(folder: Path, hosts: Sequence[str] = ()) -> None:
    """Make the authority, and a coordinator's key that is valid for loopback and these hosts."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and keys are never overwritten.")
    names = x509.SubjectAlternativeName(map(_host, dict.fromkeys([*LOOPBACK, *hosts])))
    authority = _issue("conservai hsa authority", None)
    serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    (folder / "sites").mkdir(parents=True)
    folder.chmod(0o700)
    authority.write(folder / "authority.pem")
    _issue("conservai hsa coordinator", authority, serves, names).write(folder / "coordinator.pem")


def enrol(folder: Path, name: str, out: Path) -> None:
    """Write a site's key to `out`. It can join, and cannot pose as the coordinator."""
    authority = Identity.read(folder / "authority.pem")
    if not _SITE_NAME.fullmatch(name):
        raise InputError(f"A site's name is up to 60 letters, digits and - _ . but not {name!r}.")
    if name.casefold() in map(str.casefold, enrolled(folder)):
        raise InputError(f"{name} is enrolled already. To give it a new key, revoke it first.")
    site = _issue(name, authority, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))
    site.write(out)
    (folder / "sites").mkdir(exist_ok=True)
    (folder / "sites" / f"{name}.crt").write_bytes(site.certificate.public_bytes(_PEM))


def revoke(folder: Path, name: str) -> None:
    if name not in (sites := enrolled(folder)):
        raise InputError(f"{name} is not enrolled in {folder}, which has: {', '.join(sites)}.")
    sites[name].unlink()


def enrolled(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((folder / "sites").glob("*.crt"))}


def site_name(folder: Path, certificate: bytes) -> str | None:
    """Return the enrolled site that has exactly this certificate, if any."""
    shown = x509.load_pem_x509_certificate(certificate).public_bytes(_PEM)
    return next(
        (name for name, file in enrolled(folder).items() if file.read_bytes() == shown), None
    )


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", host):
            raise InputError(
                f"--host takes a name or an address without a port, not {host!r}."
            ) from None
        return x509.DNSName(host)


def _issue(name: str, authority: Identity | None, *extensions: x509.ExtensionType) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    start = datetime.now(UTC) - timedelta(days=1)  # A field laptop's clock may be behind.
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(authority.certificate.subject if authority else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LIFE)
        .add_extension(x509.BasicConstraints(authority is None, None), critical=True)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    certificate = builder.sign(authority.key if authority else key, hashes.SHA256())
    return Identity(key, certificate, authority.certificate if authority else certificate)
