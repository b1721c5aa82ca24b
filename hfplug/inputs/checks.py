"""What counts as text, how much of it one call takes, and the errors for the rest."""

import reprlib
from typing import Literal

Nulls = Literal["error", "empty"]

# For one document and for one batch. Positions in a batch then fit in 32 bits, as Arrow's do.
MAX_BYTES = 2_000_000_000


def check_nulls_option(nulls: str) -> None:
    if nulls not in ("error", "empty"):
        raise ValueError(f'nulls must be "error" or "empty", not {nulls!r}.')


def check_size(nbytes: int, what: str) -> None:
    if nbytes > MAX_BYTES:
        raise ValueError(
            f"There are at least {nbytes:,} bytes in {what}, and one call takes up to "
            f"{MAX_BYTES:,}. Use a smaller batch_size, or divide a document that is larger."
        )


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and value != value)  # pandas gives NaN


def null_error(place: str) -> ValueError:
    return ValueError(
        f'Found a null in {place}. Filter such rows out, or replace them with "": the map '
        'functions, encode_batch and count_batch do that when given nulls="empty".'
    )


def encode_text(text: object, place: str) -> bytes:
    """`text` as UTF-8, or an error that says what is wrong at `place`."""
    if not isinstance(text, str):
        if is_null(text):
            raise null_error(place) from None
        fix = "Pass one str for each document, and many to encode_batch or count_batch"
        fix = "Decode it first" if isinstance(text, bytes) else fix
        raise TypeError(
            f"Expected text in {place}, but got {type(text).__name__} {reprlib.repr(text)}. {fix}."
        ) from None
    check_size(len(text), place)
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"Found the lone surrogate U+{ord(text[error.start]):04X} at character {error.start} "
            f"of {place}; it is not valid Unicode. Read the data with its right encoding, or "
            'repair it with text.encode("utf-8", "replace").decode().'
        ) from None
    check_size(len(data), place)
    return data
