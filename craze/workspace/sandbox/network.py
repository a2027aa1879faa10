"""The rules for which hosts a sandbox may reach. The proxy and `craze sandbox explain` use them."""

import socket
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeAlias

from craze.errors import Failure
from craze.store.host_patterns import LOCALHOST, HostPattern
from protocol.frozen import frozen

Address: TypeAlias = IPv4Address | IPv6Address
# Cloud metadata services hand out the machine's credentials. The usual one is link-local.
_METADATA = frozenset(map(ip_address, ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")))
_NAT64 = ip_network("64:ff9b::/96")


class HostDenied(Failure):
    """The sandbox may not reach a host. The text says why."""


@frozen
class Network:
    hosts: tuple[HostPattern, ...]

    @property
    def local_ports(self) -> list[int]:
        """The ports of `localhost` that lead from the sandbox to this machine's own."""
        return sorted({each.port for each in self.hosts if each.name == LOCALHOST and each.port})

    def pattern_for(self, wanted: HostPattern) -> HostPattern:
        """The narrowest entry that allows `wanted`. Raises `HostDenied`."""
        if wanted in self.hosts and wanted.port:
            return wanted
        if wanted.name == LOCALHOST:
            raise HostDenied("this machine's own ports are closed unless they are listed")
        for pattern in self.hosts:
            if pattern.matches(wanted):
                return pattern
        raise HostDenied("it is not among the listed hosts" if self.hosts else "the network is off")

    def check_addresses(self, wanted: HostPattern, addresses: Collection[Address]) -> None:
        """Deny a name that resolves to this machine, unless it is listed with its port."""
        if wanted not in self.hosts and any(map(_is_this_machine, addresses)):
            raise HostDenied(
                "it is an address of this machine, closed unless it is listed with a port"
            )

    def described(self) -> str:
        return f"it can reach {', '.join(map(str, self.hosts)) or 'no host'}"


def resolve(wanted: HostPattern) -> list[Address]:
    """Look up a host's addresses, blocking. The list is empty if the name is unknown."""
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(wanted.name, wanted.port, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(_plain(str(each[4][0])) for each in found))
    return []


def is_private(address: Address) -> bool:
    """Whether an address is this machine's, a local network's, or otherwise off the internet."""
    if isinstance(address, IPv6Address):  # Some IPv6 addresses only wrap an IPv4 one.
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_private(inner)
        if address.is_site_local or address.is_reserved:
            return True
    return not address.is_global or address.is_multicast or _is_this_machine(address)


def _is_this_machine(address: Address) -> bool:
    import psutil

    if address.is_loopback or address.is_unspecified or address.is_link_local:
        return True
    return address in _METADATA or any(
        each.family in (socket.AF_INET, socket.AF_INET6) and _plain(each.address) == address
        for interface in psutil.net_if_addrs().values()
        for each in interface
    )


def _plain(text: str) -> Address:
    """Parse an address, without its IPv6 zone, and as IPv4 if it is a mapped one."""
    address = ip_address(text.partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
