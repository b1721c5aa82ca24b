"""The two promises: old programs keep working, and what users stored opens whole.

`v1/`, `v2/` and `v3/` hold what each release wrote. Never edit them or write them again. A failure
here is a broken promise, to be mended in the package.
"""
