"""The earlier loads that a new one builds on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lineage:
    """Each is the key of another load of the same pipeline."""

    since: str | None = None
    """The load that it continues, as a delta."""
    corrections_from: str | None = None

    @property
    def corrected_by(self) -> list[str]:
        """The loads whose corrections it takes over. Where two have corrected one cell, the later in the list wins."""
        return list(dict.fromkeys(filter(None, [self.since, self.corrections_from])))

    @property
    def flags(self) -> list[str]:
        given = {"--since": self.since, "--corrections-from": self.corrections_from}
        return [f"{flag}={key}" for flag, key in given.items() if key is not None]
