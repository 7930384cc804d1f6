"""Amounts of money as a database prints and reads them, which depends on its locale."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from batch_assets.values import numerals
from batch_assets.values.totals import EXACT


@dataclass(frozen=True)
class MoneyFormat:
    """Learned from how the database prints one large amount with each sign."""

    positive: str
    negative: str
    places: int

    def amount(self, text: str) -> Decimal | None:
        """What a text stands for, if the database could have printed it."""
        for sign, pattern in self._patterns.items():
            if found := pattern.fullmatch(text):
                return Decimal(sign + re.sub("[^0-9]", "", found[1])).scaleb(-self.places, EXACT)
        return None

    def typed(self, text: str) -> Decimal:
        """The amount in a text with this locale's marks, and with or without its symbol."""
        return numerals.typed(text.replace(self.symbol, ""), self._mark or ".", False)

    def text(self, amount: Decimal) -> str:
        before, _, after = _parts(self.negative if amount < 0 else self.positive)
        return before + f"{amount.copy_abs():.{self.places}f}".replace(".", self._mark) + after

    @cached_property
    def symbol(self) -> str:
        before, _, after = _parts(self.positive)
        return (before + after).strip()

    @cached_property
    def _mark(self) -> str:
        return _parts(self.positive)[1][-self.places - 1] if self.places else ""

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        patterns = {}
        for sign, sample in (("", self.positive), ("-", self.negative)):
            before, number, after = _parts(sample)
            gap = re.escape(re.split("[0-9]+", number)[1])
            fraction = f"{re.escape(self._mark)}[0-9]{{{self.places}}}"
            digits = f"[0-9]+(?:{gap}[0-9]{{2,4}})*{fraction}"
            patterns[sign] = re.compile(f"{re.escape(before)}({digits}){re.escape(after)}")
        return patterns


def _parts(sample: str) -> tuple[str, str, str]:
    """What stands before the digits, from the first to the last of them, and after them."""
    before, number, after = re.split("([0-9].*[0-9])", sample)
    return before, number, after
