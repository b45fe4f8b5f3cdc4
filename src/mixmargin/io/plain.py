"""Values in the types of strict JSON."""

import math
from collections.abc import Mapping
from typing import Any


def plain_data(value: Any) -> Any:
    """Return a value as JSON can hold it: NaN becomes None, and an infinity or an object its text."""
    match value.tolist() if hasattr(value, "tolist") else value:
        case Mapping() as entries:
            return {str(key): plain_data(entry) for key, entry in entries.items()}
        case list() | tuple() as entries:
            return list(map(plain_data, entries))
        case float(number):
            return number if math.isfinite(number) else None if math.isnan(number) else str(number)
        case int() | None as whole:
            return whole
        case other:
            return str(other)
