"""The record of what was read, what was left out and why, and what was filled in."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

READ = "read"


class Tally(Counter[str]):
    """Rows of one table: how many were read, and how many were left out for each reason."""

    def without(self, rows: pd.DataFrame, unwanted: np.ndarray | pd.Series, reason: str) -> pd.DataFrame:
        """Leave rows out, and count them."""
        unwanted = np.asarray(unwanted)
        if not unwanted.any():
            return rows
        self[reason] += int(unwanted.sum())
        return rows[~unwanted]

    def kept(self) -> int:
        """Return the rows read, less those left out."""
        return self[READ] - sum(count for reason, count in self.items() if reason != READ)

    def reasons(self) -> str:
        """Say why rows were left out."""
        return "; ".join(f"{count:,} {reason}" for reason, count in self.most_common() if reason != READ)


@dataclass(frozen=True)
class Audit:
    """What happened to the data on their way into a city.

    Attributes
    ----------
    rows
        For "reports" and "inspections", the number "read" and the number left out for each reason.
    notes
        What was filled in, merged or matched, in sentences.
    """

    rows: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def left_out(self) -> pd.DataFrame:
        """Return a table of `table`, `reason` and `rows`."""
        records = [
            (table, reason, count)
            for table, tally in self.rows.items()
            for reason, count in sorted(tally.items(), key=lambda item: (-item[1], item[0]))
            if reason != READ
        ]
        return pd.DataFrame(records, columns=["table", "reason", "rows"])

    def lines(self) -> list[str]:
        """Return the whole audit as sentences."""
        lines = []
        for table, tally in self.rows.items():
            read, kept, reasons = tally.get(READ, 0), Tally(tally).kept(), Tally(tally).reasons()
            lines.append(f"{read:,} {table} read, {kept:,} kept." + (f" Left out: {reasons}." if reasons else ""))
        return lines + list(self.notes)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Audit":
        """Undo `dataclasses.asdict`."""
        return cls(stored["rows"], tuple(stored["notes"]))
