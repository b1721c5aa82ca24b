"""Where a file lies and how it is compressed: from its place to its plain bytes."""
