"""The pydantic base class of serialized records. It is importable without torch."""

from pydantic import BaseModel, ConfigDict, ValidationError

_MAX_KEY_LENGTH = 40


class FrozenSchema(BaseModel):
    """Immutable, and rejects unknown keys and non-finite numbers. A field's alias is its serialized key."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


def format_validation_error(error: ValidationError, *parent_keys: str) -> str:
    """The first error as `key.path: message`, with `parent_keys` prepended to the path."""
    first_error = error.errors()[0]
    # An unknown key comes from an untrusted file, so it is truncated and made printable.
    key_path = ".".join(str(key)[:_MAX_KEY_LENGTH] for key in (*parent_keys, *first_error["loc"]))
    printable_path = "".join(character if character.isprintable() else " " for character in key_path)
    return f"{printable_path}: {first_error['msg']}"
