"""BPE for text, with the vocabulary and merges that `tokenizers` would learn."""
