"""BPE for records with no order, such as quantized actions or categorical rows."""
