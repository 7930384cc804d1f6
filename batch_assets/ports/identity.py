"""Where a source or a target is."""

from dataclasses import dataclass

from batch_assets.databases.addresses import same_address


@dataclass(frozen=True)
class Identity:
    """A load is pinned to these. They are stored and shown, so they hold no secret."""

    kind: str
    """Such as "table". A load cannot move to another kind."""
    name: str = ""
    address: str = ""
    """Of its server, unless that is the ledger's."""
    fingerprint: str | None = None
    """Tells the server from all others however its address is spelled, where that is known."""

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}".rstrip() + (f" at {self.address}" if self.address else "")

    def matches(self, other: "Identity") -> bool:
        known = self.fingerprint and other.fingerprint
        same_server = self.fingerprint == other.fingerprint if known else same_address(self.address, other.address)
        return same_server and (self.kind, self.name) == (other.kind, other.name)
