"""What a value means in a column, as a text: two values are the same if their texts are.

`verify` compares by these. So nothing here may use the conversions that wrote the values, or their faults would hide.
"""

from batch_assets.values.meaning.column import Meaning, untyped_columns, untyped_meanings
from batch_assets.values.meaning.provenance import Provenance

__all__ = ["Meaning", "Provenance", "untyped_columns", "untyped_meanings"]
