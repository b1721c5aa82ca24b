"""hfplug beside the other tokenizers."""
