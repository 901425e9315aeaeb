"""OpenSSH keys, and signatures in the format of `ssh-keygen -Y sign` (PROTOCOL.sshsig)."""

import hashlib
import os
import subprocess
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from skillc.core.errors import SkillcError

_MAGIC = b"SSHSIG"
_PREAMBLE = _MAGIC + (1).to_bytes(4)
_BEGIN, _END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"
_HASHES: dict[bytes, hashes.HashAlgorithm] = {
    b"rsa-sha2-256": hashes.SHA256(),
    b"rsa-sha2-512": hashes.SHA512(),
    b"ecdsa-sha2-nistp256": hashes.SHA256(),
    b"ecdsa-sha2-nistp384": hashes.SHA384(),
    b"ecdsa-sha2-nistp521": hashes.SHA512(),
}
_ED25519 = b"ssh-ed25519"


class SigningKey:
    """A private key without a passphrase."""

    def __init__(self, text: bytes, label: str) -> None:
        """`label` names the key in messages."""
        try:
            self._key = serialization.load_ssh_private_key(text, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise SkillcError(
                f"{label} is not an OpenSSH private key without a passphrase; "
                "`ssh-keygen -t ed25519 -N '' -f FILE` makes one"
            ) from None
        line = self._key.public_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        self.public_key = b64decode(line.split()[1])

    def sign(self, namespace: str, message: str) -> str:
        fields = namespace.encode(), b"", b"sha512"
        data = _MAGIC + _pack(*fields, hashlib.sha512(message.encode()).digest())
        blob = _PREAMBLE + _pack(self.public_key, *fields, _pack(*self._sign(data)))
        return f"{_BEGIN}\n{b64encode(blob).decode()}\n{_END}\n"

    def _sign(self, data: bytes) -> tuple[bytes, bytes]:
        key = self._key
        if isinstance(key, ed25519.Ed25519PrivateKey):
            return _ED25519, key.sign(data)
        if isinstance(key, rsa.RSAPrivateKey):
            return b"rsa-sha2-512", key.sign(data, padding.PKCS1v15(), hashes.SHA512())
        if isinstance(key, ec.EllipticCurvePrivateKey):
            kind = _unpack(self.public_key)[0]
            numbers = utils.decode_dss_signature(key.sign(data, ec.ECDSA(_HASHES[kind])))
            return kind, _pack(*(n.to_bytes(n.bit_length() // 8 + 1) for n in numbers))
        raise SkillcError("only Ed25519, ECDSA and RSA keys can sign")


class KeyFile:
    """A person's key. As with git, it may have a passphrase, or be the .pub of one in an agent."""

    def __init__(self, path: Path) -> None:
        self._path = path = path.expanduser()
        text, self._key = path.read_bytes(), None
        with suppress(SkillcError):
            self._key = SigningKey(text, str(path))
        public = path if path.suffix == ".pub" else path.with_name(f"{path.name}.pub")
        words = public.read_text("utf-8-sig", "replace").split(None, 2) if public.is_file() else []
        self.comment = words[2].strip() if len(words) > 2 else ""
        if self._key:
            self.public_key = self._key.public_key
        elif (found := parse_public_key(" ".join(words[:2]))) is not None:
            self.public_key = found
        else:
            raise SkillcError(
                f"{path} is not an Ed25519, ECDSA or RSA key in OpenSSH's format; "
                "a key with a passphrase needs its .pub file beside it"
            )

    def sign(self, namespace: str, message: str) -> str:
        if self._key:
            return self._key.sign(namespace, message)
        command = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", str(self._path)]
        environ = dict(os.environ)
        # With DISPLAY set and its input piped, ssh-keygen would ask through a graphical program
        # that may not be installed. So it is told to ask on the terminal, if there is one.
        with suppress(OSError), Path("/dev/tty").open("rb"):
            environ.setdefault("SSH_ASKPASS_REQUIRE", "never")
        done = subprocess.run(
            command, input=message.encode(), env=environ, capture_output=True, check=False
        )
        signature = done.stdout.decode(errors="replace")
        if signer_of(signature, namespace, message) != self.public_key:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SkillcError(f"ssh-keygen cannot sign with {self._path}: {reason}")
        return signature


def signer_of(signature: str, namespace: str, message: str) -> bytes | None:
    """The public key that made this signature of the message, or None if it is not valid."""
    try:
        body = signature.strip().removeprefix(_BEGIN).removesuffix(_END)
        blob = b64decode("".join(body.split()), validate=True)
        public_key, used_for, reserved, digest, inner = _unpack(blob[len(_PREAMBLE) :])
        is_known = blob.startswith(_PREAMBLE) and digest in (b"sha256", b"sha512")
        if not is_known or used_for != namespace.encode():
            return None
        hashed = hashlib.new(digest.decode(), message.encode()).digest()
        kind, value = _unpack(inner)
        _verify(public_key, kind, value, _MAGIC + _pack(used_for, reserved, digest, hashed))
    except (ValueError, LookupError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return None
    return public_key


def parse_public_key(text: str) -> bytes | None:
    """The key in `TYPE BASE64`, or None if it is not one whose signatures can be verified."""
    try:
        kind, encoded = text.split()
        blob = b64decode(encoded, validate=True)
        _load(blob)
    except (ValueError, LookupError, UnsupportedAlgorithm):
        return None
    return blob if _unpack(blob)[0] == kind.encode() else None


def fingerprint(public_key: bytes) -> str:
    """The key's fingerprint, as `ssh-keygen -l` prints it."""
    return "SHA256:" + b64encode(hashlib.sha256(public_key).digest()).decode().rstrip("=")


@lru_cache(maxsize=256)
def _load(public_key: bytes) -> serialization.SSHPublicKeyTypes:
    kind = _unpack(public_key)[0]
    if kind not in (_ED25519, b"ssh-rsa", *_HASHES):
        raise ValueError("unsupported key type")
    return serialization.load_ssh_public_key(kind + b" " + b64encode(public_key))


def _verify(public_key: bytes, kind: bytes, value: bytes, data: bytes) -> None:
    key = _load(public_key)
    if isinstance(key, ed25519.Ed25519PublicKey) and kind == _ED25519:
        key.verify(value, data)
    elif isinstance(key, rsa.RSAPublicKey) and kind.startswith(b"rsa-"):
        key.verify(value, data, padding.PKCS1v15(), _HASHES[kind])
    elif isinstance(key, ec.EllipticCurvePublicKey) and kind == _unpack(public_key)[0]:
        r, s = map(int.from_bytes, _unpack(value))
        key.verify(utils.encode_dss_signature(r, s), data, ec.ECDSA(_HASHES[kind]))
    else:
        raise InvalidSignature


def _pack(*strings: bytes) -> bytes:
    return b"".join(len(string).to_bytes(4) + string for string in strings)


def _unpack(data: bytes) -> list[bytes]:
    strings, start = [], 0
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise ValueError("truncated")
        strings.append(data[start + 4 : end])
        start = end
    return strings
