"""Sequential encoders over flat buffers: the native engine, and `tokenizers` as a fallback."""
