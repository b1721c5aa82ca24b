"""A corpus as independent tasks, on local processes or on Ray."""
