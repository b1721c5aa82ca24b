"""Learn vocabularies: BPE for text, and for records with no order."""
