"""A Pulsar cluster of separate processes: ZooKeeper, bookies, brokers and the proxy."""

import shutil
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pulsar
import requests

from harness.credentials import Credentials
from harness.paths import SERVICES
from harness.ports import free_port
from harness.process import Process
from harness.pulsar import Pulsar, write_settings
from harness.waiting import wait_until


class Part(Process):
    """One script of `services/cluster`."""

    # The first start also fetches the jars.
    start_timeout = 600

    def __init__(self, script: str, folder: Path, env: Mapping[str, str], port: int = 0) -> None:
        self.port = port or free_port(4)
        super().__init__([SERVICES / "cluster" / script, folder, self.port], folder, env)

    def ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Entrance(Pulsar):
    """A broker's or proxy's addresses. With credentials, the harness acts as the superuser."""

    def __init__(self, port: int, credentials: Credentials | None) -> None:
        super().__init__(port)
        self.tls_service_url = f"pulsar+ssl://127.0.0.1:{port + 2}"
        self.tls_web_url = f"https://127.0.0.1:{port + 3}"
        self.token = credentials.token("admin") if credentials else None
        if self.token:
            self.headers = {"Authorization": f"Bearer {self.token}"}

    @cached_property
    def client(self) -> Any:
        return pulsar.Client(
            self.service_url,
            authentication=pulsar.AuthenticationToken(self.token) if self.token else None,
            logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error),
        )


class Server(Entrance, Part):
    """A broker or a proxy."""

    def __init__(
        self, script: str, folder: Path, env: Mapping[str, str], credentials: Credentials | None
    ) -> None:
        Part.__init__(self, script, folder, env)
        Entrance.__init__(self, self.port, credentials)

    def ready(self) -> bool:
        try:
            return bool(self.admin("GET", "brokers/test")) and Part.ready(self)
        except requests.RequestException:
            return False


class Cluster(Entrance):
    """Reached through its first broker. Each of its parts can be killed and restarted alone.

    `settings` override the brokers' own. `credentials` turn on TLS, logins and permissions.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, object] | None = None,
        *,
        brokers: int = 2,
        bookies: int = 1,
        proxy: bool = False,
        credentials: Credentials | None = None,
    ) -> None:
        self.folder = folder
        self.zookeeper = Part("zookeeper", folder / "zookeeper", {})
        env = {"ZOOKEEPER_PORT": str(self.zookeeper.port)}
        if credentials:
            env["SECRETS"] = str(credentials.folder)
        self.bookies = [Part("bookie", folder / f"bookie-{n}", env) for n in range(bookies)]
        self.brokers = [
            Server("broker", folder / f"broker-{n}", env, credentials) for n in range(brokers)
        ]
        for broker in self.brokers:
            write_settings(broker.folder, settings or {})
        super().__init__(self.brokers[0].port, credentials)
        env["BROKER_PORT"] = str(self.port)
        self.proxies = [Server("proxy", folder / "proxy", env, credentials)] if proxy else []
        self._initializer = Part("initialize", folder / "initialize", env, self.port)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            stack.enter_context(self.zookeeper)
            stack.enter_context(self._initializer.start(wait=False))
            assert self._initializer.wait(120) == 0, self._initializer.log[-4000:]
            servers = [*self.bookies, *self.brokers, *self.proxies]
            for server in servers:
                stack.enter_context(server.start(wait=False))
            for server in servers:
                server.wait_ready()
            entrances: list[Pulsar] = [self, *self.brokers, *self.proxies]
            for entrance in entrances:
                stack.callback(entrance.close_client)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def owner(self, topic: str) -> Server:
        """The broker that serves a topic or partition, which this loads if need be."""
        url = f"{self.web_url}/lookup/v2/topic/{topic.replace('://', '/')}"
        reply = self.request("GET", url)
        assert reply.ok, reply.text
        return next(one for one in self.brokers if one.service_url == reply.json()["brokerUrl"])

    def move(self, topic: str, to: Server) -> None:
        """Unloads the bundle that holds a topic, until `to` has picked it up."""
        path = topic.replace("://", "/")
        namespace = "/".join(path.split("/")[1:3])
        bundle = self.request("GET", f"{self.web_url}/lookup/v2/topic/{path}/bundle").text
        unload = f"namespaces/{namespace}/{bundle}/unload?destinationBroker=127.0.0.1:{to.port + 1}"

        def moved() -> bool:
            if self.owner(topic) is not to:
                self.admin("PUT", unload)
            return self.owner(topic) is to

        wait_until(moved, f"{topic} to move")
