"""Check hfplug's ids against `tokenizers`, on the user's own texts."""
