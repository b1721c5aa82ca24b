"""The two ways in which vocabularies spell single bytes."""

BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))  # SentencePiece's byte fallback
UTF8_BYTES = (*range(0xC0), *range(0xC2, 0xF5))  # those that a text can hold

# GPT-2 spells each byte as a visible character: itself, or else the next one from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))
BYTE_ALPHABET = "".join(
    chr(byte if byte in _VISIBLE else 0x100 + _HIDDEN.index(byte)) for byte in range(256)
)
_LETTERS = frozenset(BYTE_ALPHABET)
_TO_BYTES = {ord(letter): byte for byte, letter in enumerate(BYTE_ALPHABET)}


def to_byte_level(data: bytes) -> str:
    return data.decode("latin-1").translate(BYTE_ALPHABET)


def from_byte_level(token: str) -> bytes:
    """The bytes that a token stands for. One with other letters, as added ones have, is itself."""
    if _LETTERS.issuperset(token):
        return token.translate(_TO_BYTES).encode("latin-1")
    return token.encode()
