"""hfplug inside other libraries. Each is imported on first use."""
