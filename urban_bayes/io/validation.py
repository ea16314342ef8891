"""Pydantic's errors, in the user's words."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from urban_bayes.errors import InputError, unknown

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    """Build the settings, or raise an error that names each wrong key and the nearest valid one."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for each in sorted(error.errors(), key=lambda each: each["type"] == "missing"):
            path, keys = _walk(model, each["loc"])
            if each["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                problems.setdefault(path, str(unknown("key", path, keys, closest_to=str(each["loc"][-1]))))
            else:
                message = "is missing" if each["type"] == "missing" else each["msg"].removeprefix("Value error, ")
                problems.setdefault(path, f"{path}: {message.rstrip('.')}.".removeprefix(": "))
        raise InputError(f"In {where}: " + " ".join(problems.values())) from None


def _fields(annotation: Any) -> dict[str, Any]:
    """Return the fields of the model or dataclass that an annotation holds, however it is wrapped."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {name: each.annotation for name, each in annotation.model_fields.items()}
    if hasattr(annotation, "__dataclass_fields__"):
        return {name: each.type for name, each in annotation.__dataclass_fields__.items()}
    return next((found for inner in get_args(annotation) if (found := _fields(inner))), {})


def _walk(model: Any, location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """Return a key's path as the user wrote it, and the keys that are valid beside it."""
    path, fields, beside = "", _fields(model), list[str]()
    for part in location:
        if isinstance(part, int):
            path += f"[{part + 1}]"
        elif not fields:  # past the last table: a key of the scores, or else the member of a union
            return path.lstrip(".") + (f".{part}" if path.endswith("scores") else ""), beside
        else:
            path, beside = f"{path}.{part}", list(fields)
            fields = _fields(fields[part]) if part in fields else fields
    return path.lstrip("."), beside
