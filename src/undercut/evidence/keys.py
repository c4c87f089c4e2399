"""Ed25519 keys, in the PEM files that openssl reads and writes."""

from base64 import b64decode, b64encode
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from undercut.core.errors import InputError, unreadable
from undercut.core.messages import Option, Remedy
from undercut.evidence.disk import OWNER_ONLY, check_not_a_device, sync_folder, write_new

MAX_PEM_BYTES = 1 << 20

_GIVE_PRIVATE = Remedy(
    "{option:Give} the .key file that `undercut keygen` wrote.",
    code="give_private_key",
    option=Option("sign"),
)
_GIVE_PUBLIC = Remedy("{option:Give} the signer's .pub file.", code="give_public_key", option=Option("key"))


def generate_keys(name: str) -> tuple[Path, Path]:
    """Write NAME.key and NAME.pub, and return their paths. Overwrites neither."""
    private, public = Path(f"{name}.key"), Path(f"{name}.pub")
    if private.name == ".key":
        raise InputError(
            "'{name}' does not name a key. Give a name, such as: undercut keygen analyst",
            code="bad_key_name",
            name=name,
        )
    for path in (private, public):
        check_not_a_device(path)
        if path.exists():
            raise InputError(
                "{file}: already exists, and a key is never overwritten. Choose another name.",
                code="would_overwrite",
                file=path,
            )
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    private.parent.mkdir(parents=True, exist_ok=True)
    write_new(private, secret, OWNER_ONLY)
    try:
        write_new(public, key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    except BaseException:
        private.unlink()
        raise
    sync_folder(private.parent)
    return private, public


def read_private_key(path: Path) -> Ed25519PrivateKey:
    pem = read_pem(path)
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise InputError(
            "{file}: has a passphrase. Remove it from a copy with `openssl pkey`.",
            code="encrypted_key",
            file=path,
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise _wrong_key(path, "a private", _GIVE_PRIVATE) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise _wrong_key(path, "an Ed25519", _GIVE_PRIVATE)
    return key


def read_signer(path: Path) -> str:
    """The public key in `path`, as log entries name their signer."""
    pem = read_pem(path)
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        raise _wrong_key(path, "a public", _GIVE_PUBLIC) from None
    if not isinstance(key, Ed25519PublicKey):
        raise _wrong_key(path, "an Ed25519", _GIVE_PUBLIC)
    return signer_name(key)


def _wrong_key(file: Path, kind: str, remedy: Remedy) -> InputError:
    return InputError(
        "{file}: is not {kind} key. {remedy}", code="wrong_key", file=file, kind=kind, remedy=remedy
    )


def read_pem(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_PEM_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None


def signer_name(key: Ed25519PublicKey) -> str:
    """The middle line of the key's .pub file, so that a reader can compare the two by eye."""
    return b64encode(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()


def sign(key: Ed25519PrivateKey, message: bytes) -> str:
    return b64encode(key.sign(message)).decode()


def is_signed_by(signer: str, signature: str, message: bytes) -> bool:
    try:
        key = serialization.load_der_public_key(b64decode(signer, validate=True))
        raw = b64decode(signature, validate=True)
        # Base64 has spare bits; only one spelling of a signature is accepted.
        if not isinstance(key, Ed25519PublicKey) or b64encode(raw).decode() != signature:
            return False
        key.verify(raw, message)
    except (InvalidSignature, UnsupportedAlgorithm, ValueError):
        return False
    return True
