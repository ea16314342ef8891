"""The errors and warnings that the library raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause."""


class FetchError(RuntimeError):
    """A download failed. Running `fetch` again resumes it."""


class DataWarning(UserWarning):
    """The data were usable, but something was filled in or cannot be identified."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it had converged."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message.

    >>> listing("abc", most=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"


def unknown(what: str, name: object, known: Iterable[object], closest_to: str | None = None) -> InputError:
    """Build the error for a name that is not among the known ones, with the nearest that is."""
    names = [str(each) for each in known]
    by_fold = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(closest_to or name).casefold(), by_fold, n=1)
    hint = f" Did you mean {by_fold[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {str(name)!r}.{hint} Available: {listing(names, 20)}.")


def require(condition: object, message: str) -> None:
    """Raise an `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)
