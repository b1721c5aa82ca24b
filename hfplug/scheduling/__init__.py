"""Where work runs: the size policy and the worker processes."""
