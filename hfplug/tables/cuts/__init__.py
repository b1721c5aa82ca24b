"""Prove, for a pipeline, between which two characters a text may be cut. See docs/engine.md."""
