"""Real servers and the real binary under a test's control."""

from harness.cli import Cli
from harness.connector import Connector
from harness.host import Host
from harness.paths import REPOSITORY, SERVICES, binary
from harness.ports import free_port
from harness.process import Process
from harness.proxy import Command, Proxy, PulsarProxy
from harness.pulsar import Message, Namespace, Pulsar, Standalone, unique
from harness.waiting import holds_for, wait_until

__all__ = [
    "REPOSITORY",
    "SERVICES",
    "Cli",
    "Command",
    "Connector",
    "Host",
    "Message",
    "Namespace",
    "Process",
    "Proxy",
    "Pulsar",
    "PulsarProxy",
    "Standalone",
    "binary",
    "free_port",
    "holds_for",
    "unique",
    "wait_until",
]
