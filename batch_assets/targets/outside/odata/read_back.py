"""Verifies a load by the entities that its key map names."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from batch_assets.model.messages import Row
from batch_assets.model.verification import Finding
from batch_assets.ports.comparison import MappedKeys, Unverifiable
from batch_assets.targets.outside.odata import comparison
from batch_assets.targets.outside.odata.reading import Held, Reader, Unreadable
from batch_assets.targets.outside.read_back import KeyedComparer
from batch_assets.targets.outside.system import NoAnswer


class EntityComparer(KeyedComparer):
    def __init__(self, reader: Reader, keys: MappedKeys | None) -> None:
        super().__init__(keys)
        self.reader = reader

    def read(self, wanted: Sequence[tuple[str, Row]]) -> Sequence[Mapping[str, Any] | None]:
        held = self._patiently(wanted)
        for (key, _), each in zip(wanted, held, strict=True):
            if isinstance(each, Unreadable):
                raise Unverifiable(f"The entity {key} cannot be read back: {each.words.rstrip('.')}.")
        return [each if isinstance(each, dict) else None for each in held]

    def _patiently(self, wanted: Sequence[tuple[str, Row]]) -> Sequence[Held]:
        began, tries = time.monotonic(), count(1)
        while True:
            try:
                return self.reader.by_key(wanted)
            except NoAnswer as failure:
                pause = self.reader.client.connection.pause(failure, next(tries), time.monotonic() - began)
                if pause is None or not failure.transient:
                    raise Unverifiable(f"The target cannot be read back: {str(failure).rstrip('.')}.") from None
                time.sleep(pause)

    def differences(self, key: str, row: Row, found: Mapping[str, Any]) -> Iterable[Sequence[Finding]]:
        return comparison.differences(key, self.reader.shape, row, dict(found))
