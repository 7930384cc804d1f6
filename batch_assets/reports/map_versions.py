"""The versions of the value maps that a load has used, as its report names them."""

from typing import NamedTuple

from batch_assets.ledger import Ledger
from batch_assets.ledger.loads import Load


class MapVersion(NamedTuple):
    columns: str
    version: str
    name: str
    entries: int

    @property
    def origin(self) -> str:
        return f"{self.name}, with {self.entries:,} {'entry' if self.entries == 1 else 'entries'}"


def map_versions(ledger: Ledger, load: Load) -> list[MapVersion]:
    """Those of each map oldest first."""
    used = (each for starts in ledger.translations.history(load.id).values() for each in starts.values())
    return [MapVersion(each.columns, each.version[:12], each.name, each.entries) for each in used if each.version]
