"""The count of a table's rows: those read, and those left out for each reason."""

from collections import Counter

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
