"""Follows one machine's OPC UA server through a subscription. Nothing here writes, or calls a method."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import quote

from asyncua import Client, Node, ua
from asyncua.crypto import cert_gen, security_policies, uacrypto
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from edgewear.errors import InputError
from edgewear.output.files import replacing
from edgewear_runtime.config import Machine
from edgewear_runtime.sources.controller import Batch, Row
from edgewear_runtime.sources.feed import Feed

ANSWER_S = 5.0
QUIET_S = 0.02  # after which no more of one answer's changes will come
QUEUE = 100  # changes of one node that the server keeps between answers
MOST_WAITING = 100_000  # changes, while the service cannot take them
POLICIES = (  # best first; the older ones are broken
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
    security_policies.SecurityPolicyBasic256Sha256,
)
MODES = {"encrypt": ua.MessageSecurityMode.SignAndEncrypt, "sign": ua.MessageSecurityMode.Sign}
_making_certificate = threading.Lock()  # all machines share one
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # each failure is told once, in the status


class OpcUaServer(Feed):
    def __init__(self, name: str, machine: Machine, state_dir: Path) -> None:
        assert machine.opcua
        super().__init__(machine.opcua.url)
        self.settings, self.machines, self.folder = machine.opcua, [name], state_dir / "opcua"
        self.keys = {tag: value.key or "" for tag, value in machine.mapped().items()}
        self.tags: dict[Node, list[str]] = {}
        self.changes: list[Row] = []
        self.changed_at, self.lapsed = 0.0, False
        self.cert_file = Path(self.settings.cert_file or self.folder / "edgewear.der")
        for tag, key in self.keys.items():
            try:
                ua.NodeId.from_string(key)
            except ua.UaError as error:
                detail = f"{key!r} is not a node id such as 'ns=2;s=Tool'"
                raise InputError(f"machine {name}, tag {tag}: {detail}") from error

    def check(self) -> str:
        return asyncio.run(self._check())

    def follow(self) -> None:
        asyncio.run(self._follow())

    async def _check(self) -> str:
        async with self._session() as client:
            nodes = await self._nodes(client)
            values = await client.read_attributes(list(nodes.values()))
        self._note_unread(nodes, [each.StatusCode for each in values])
        if self.flaws:
            raise InputError(f"{self.url}: {self.flaws[0]}")
        shown = ", ".join(f"{tag} = {_plain(value)!r}" for tag, value in zip(nodes, values, strict=True))
        return f"{self.url} (security: {self.settings.security}) has {self.machines[0]} with {shown}"

    async def _follow(self) -> None:
        async with self._session() as client:
            nodes, self.tags, self.changes, self.lapsed = await self._nodes(client), {}, [], False
            for tag, node in nodes.items():
                self.tags.setdefault(node, []).append(tag)
            interval_s = self.settings.interval_s
            subscription = await client.create_subscription(interval_s * 1000, self)
            handles = await subscription.subscribe_data_change(
                list(self.tags), queuesize=QUEUE, sampling_interval=ua.Double(interval_s * 1000)
            )
            results = dict(zip(self.tags, handles, strict=True))
            unread = self._note_unread(nodes, [results[node] for node in nodes.values()])
            (start,) = await client.read_attributes(
                [client.get_node(ua.ObjectIds.Server_ServerStatus_StartTime)]
            )
            started = str(start.Value and start.Value.Value)  # tells one run of the server from the next
            self.answered()
            first, beat_at = True, 0.0
            while not self.stopping.is_set():
                await asyncio.sleep(min(interval_s, 0.25))
                await client.check_connection()
                if self.lapsed:
                    raise InputError(f"{self.url}: the subscription has ended")
                while time.monotonic() < self.changed_at + QUIET_S and len(self.changes) < QUEUE * len(nodes):
                    await asyncio.sleep(QUIET_S)
                if self.changes or (not first and time.monotonic() > beat_at + ANSWER_S):
                    rows, self.changes = sorted(self.changes, key=lambda row: row[1]), []  # sent node by node
                    rows += [(0, 0.0, tag, None) for tag in unread if first]
                    batch = Batch(
                        self.url, rows, started, after_gap=first, overview=first, watched=self.caught_up
                    )
                    await asyncio.get_running_loop().run_in_executor(
                        None, self.deliver, {self.machines[0]: batch}
                    )
                    first, beat_at, self.caught_up = False, time.monotonic(), True

    def datachange_notification(self, node: Node, _: Any, data: Any) -> None:
        value = data.monitored_item.Value
        stamps = (value.SourceTimestamp, value.ServerTimestamp, datetime.now(timezone.utc))
        stamp = next(each for each in stamps if each and each.year > 1970)  # the year 1601 stands for none
        at = stamp.replace(tzinfo=stamp.tzinfo or timezone.utc).timestamp()
        self.lapsed |= len(self.changes) > MOST_WAITING
        if not self.lapsed:
            self.changes += [(0, at, tag, _plain(value)) for tag in self.tags.get(node, ())]
        self.changed_at = time.monotonic()

    def status_change_notification(self, _: Any) -> None:
        self.lapsed = True

    async def _nodes(self, client: Client) -> dict[str, Node]:
        """A namespace given by its URI is looked up each time, since its number may change."""
        namespaces, nodes = await client.get_namespace_array(), {}
        for tag, key in self.keys.items():
            node = ua.NodeId.from_string(key)
            if uri := getattr(node, "NamespaceUri", None):
                if uri not in namespaces:
                    raise InputError(f"{self.url}: has no namespace {uri}")
                node = ua.NodeId(node.Identifier, ua.Int16(namespaces.index(uri)))
            nodes[tag] = client.get_node(node)
        return nodes

    def _note_unread(self, nodes: dict[str, Node], results: list[Any]) -> list[str]:
        pairs = zip(nodes, results, strict=True)
        bad = {
            tag: code.name for tag, code in pairs if isinstance(code, ua.StatusCode) and not code.is_good()
        }
        self.flaws = [f"cannot read {tag} from {self.keys[tag]}: {why}" for tag, why in bad.items()]
        return list(bad)

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Client]:
        client = Client(self.url, ANSWER_S)
        client.name = client.description = "edgewear"
        client.session_timeout = 60_000  # a controller allows few sessions, and a dead one must not linger
        client.max_messagesize = 16 << 20
        secured = False
        try:
            if self.settings.security != "none":
                await self._secure(client)
                secured = True
            if self.settings.username and self.settings.password_file:
                client.set_user(self.settings.username)
                client.set_password(_read(self.settings.password_file).decode("utf-8-sig").rstrip("\r\n"))
            await client.connect()
            secured = False
            yield client
        except InputError:
            raise
        except (OSError, asyncio.TimeoutError, ua.UaError) as error:
            code = ua.StatusCode(error.code).name if isinstance(error, ua.UaStatusCodeError) else None
            if secured and not (code and ("User" in code or "Identity" in code)):
                why = f"refuses the session ({code or 'no reason given'}): make it trust {self.cert_file}"
            elif code:
                why = f"answers {code}"
            else:
                refused = isinstance(error, ConnectionRefusedError)
                why = f"cannot be reached: {'Connection refused' if refused else 'it gives no OPC UA answer'}"
            raise InputError(f"{self.url}: {why}") from error
        finally:
            with suppress(Exception):
                await asyncio.wait_for(client.disconnect(), ANSWER_S)

    async def _secure(self, client: Client) -> None:
        mode = MODES[self.settings.security]
        endpoints = await client.connect_and_get_server_endpoints()
        offered = {each.SecurityPolicyUri: each for each in endpoints if each.SecurityMode == mode}
        if not (policy := next((each for each in POLICIES if each.URI in offered), None)):
            raise InputError(f'{self.url}: offers no sound policy for security = "{self.settings.security}"')
        trusted = self._trusted(offered[policy.URI].ServerCertificate or b"")
        own, key = self._own()
        try:
            names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
        except (x509.ExtensionNotFound, IndexError):
            raise InputError(
                f"{self.cert_file}: has no application URI among its alternative names"
            ) from None
        await client.set_security(policy, _der(own), key, server_certificate=trusted, mode=mode)

    def _trusted(self, shown: bytes) -> bytes:
        """The server's certificate as we know it. Only its owner can then open the session."""
        given = self.settings.server_cert_file
        path = Path(given or self.folder / "servers" / f"{quote(self.url, safe='')[-200:]}.der")
        try:
            certificate = uacrypto.x509_from_der(shown)  # the first, if it is a chain
        except ValueError:
            certificate = None
        if not certificate:
            raise InputError(f"{self.url}: shows no certificate that can be read")
        if not given and not path.exists():
            _write(path, _der(certificate))
        if certificate != _certificate(path):
            thumbprint = certificate.fingerprint(hashes.SHA1()).hex().upper()  # as servers display it
            raise InputError(
                f"{self.url}: shows another certificate than before, with the thumbprint {thumbprint}; "
                f"if the controller's own screen shows the same, {'replace' if given else 'delete'} {path}"
            )
        return _der(certificate)

    def _own(self) -> tuple[x509.Certificate, bytes]:
        """Ours, made at the first need. It is not renewed, since every server would have to trust it anew."""
        key_file = Path(self.settings.key_file or self.folder / "edgewear-key.pem")
        with _making_certificate:
            if not self.settings.cert_file and not self.cert_file.exists():
                host, key = socket.gethostname(), cert_gen.generate_private_key()
                names = [x509.UniformResourceIdentifier(f"urn:{host}:edgewear"), x509.DNSName(host)]
                usage = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
                made = cert_gen.generate_self_signed_app_certificate(
                    key, "edgewear", {}, names, usage, days=7300
                )
                _write(key_file, cert_gen.dump_private_key_as_pem(key))
                _write(self.cert_file, _der(made))
        try:
            text = _read(key_file)
            load = (
                serialization.load_pem_private_key if b"-----" in text else serialization.load_der_private_key
            )
            plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            return _certificate(self.cert_file), load(text, None).private_bytes(
                serialization.Encoding.DER, *plain
            )
        except (ValueError, TypeError) as error:
            raise InputError(f"{key_file}: is not an unencrypted key in PEM or DER") from error


def _plain(value: ua.DataValue) -> Any:
    """None unless its quality is good."""
    if not value.Value or (value.StatusCode and not value.StatusCode.is_good()):
        return None
    plain = value.Value.Value
    plain = plain[0] if isinstance(plain, list) and len(plain) == 1 else plain
    if isinstance(plain, list):
        return [None] * min(len(plain), 1000)  # to be refused by its shape
    plain = getattr(plain, "Text", plain)
    return plain if plain is None or type(plain) in (bool, int, float) else str(plain)[:1000]


def _certificate(path: Path) -> x509.Certificate:
    data = _read(path)
    try:
        return (x509.load_pem_x509_certificate if b"-----BEGIN" in data else x509.load_der_x509_certificate)(
            data
        )
    except ValueError as error:
        raise InputError(f"{path}: is not a certificate in PEM or DER") from error


def _der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def _read(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: no such file, or not readable") from error


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.touch()
            scratch.chmod(0o600)
            scratch.write_bytes(data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
