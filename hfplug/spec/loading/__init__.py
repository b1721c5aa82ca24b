"""Find a tokenizer's description and settings: in a file, a folder, the hub or a live object."""
