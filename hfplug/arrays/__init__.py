"""The flat buffers that pass between packages, and their ways to Arrow and to the engine."""
