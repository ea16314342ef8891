"""The record of what was read, what was left out and why, and what was filled in."""

import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from urban_bayes.io.tally import READ, Tally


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
        # Version 0.1.0 stored a note that quotes site ids, which may be addresses.
        notes = (
            re.sub(r"(?s)^These (site ids name no one site.*?location): .*", r"Some \1.", each)
            for each in stored["notes"]
        )
        return cls(stored["rows"], tuple(notes))
