"""The merging loops of BPE training, for text and for sets."""
