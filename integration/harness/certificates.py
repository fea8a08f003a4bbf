"""A throwaway certificate authority, made with the `openssl` command."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

LOOPBACK = ("DNS:localhost", *(f"IP:127.0.0.{number}" for number in range(1, 9)))


class Certificates:
    """A CA, a server certificate for `names`, and a client certificate whose common name is `user`.

    The client's key comes as PEM files and as two PKCS#12 files, both locked with `password`:
    `client_p12`, and `client_p12_java8` with the RC2 and 3DES ciphers that Java 8 wrote.
    """

    password = "keystore-secret"

    def __init__(self, folder: Path, names: Sequence[str] = LOOPBACK, user: str = "pulsar") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.ca, self.ca_key = self._certificate("ca", f"Test CA {folder.name}")
        self.server, self.server_key = self._signed(
            "server",
            "MarkLogic",
            "extendedKeyUsage=serverAuth",
            "subjectAltName=" + ",".join(names),
        )
        self.client, self.client_key = self._signed("client", user, "extendedKeyUsage=clientAuth")
        self.client_p12 = self._pkcs12("client.p12")
        self.client_p12_java8 = self._pkcs12("client-java8.p12", "-legacy")

    def java_stores(self, kind: str) -> tuple[Path, Path]:
        """A trust store and the client's key store, as `keytool` writes them: JKS or PKCS12."""
        trust, keys = self.folder / f"trust.{kind}", self.folder / f"keys.{kind}"
        source = ("-srckeystore", self.client_p12, "-srcstorepass", self.password)
        for store, job in (
            (trust, ("-importcert", "-file", self.ca)),
            (keys, ("-importkeystore", *source)),
        ):
            target = ("-keystore", store, "-storetype", kind, "-storepass", self.password)
            command: list[str | Path] = ["keytool", *job, *target, "-noprompt"]
            subprocess.run(command, capture_output=True, check=True)
        return trust, keys

    def _certificate(self, name: str, common_name: str, *options: str | Path) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key)
        subject = ("-subj", f"/CN={common_name}")
        _openssl("req", "-x509", "-days", "2", *new_key, *subject, "-out", certificate, *options)
        return certificate, key

    def _signed(self, name: str, common_name: str, *extensions: str) -> tuple[Path, Path]:
        options: list[str | Path] = ["-CA", self.ca, "-CAkey", self.ca_key]
        for extension in ("basicConstraints=critical,CA:FALSE", *extensions):
            options += ["-addext", extension]
        return self._certificate(name, common_name, *options)

    def _pkcs12(self, name: str, *options: str) -> Path:
        path = self.folder / name
        client = ("-in", self.client, "-inkey", self.client_key, "-certfile", self.ca)
        lock = ("-name", "client", "-passout", f"pass:{self.password}")
        _openssl("pkcs12", "-export", *client, *lock, "-out", path, *options)
        return path


def _openssl(*arguments: str | Path) -> None:
    done = subprocess.run(["openssl", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"openssl failed: {done.stderr}")
