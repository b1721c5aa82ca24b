"""The kernels that mypyc compiles. They do no I/O and import nothing from outside the engine."""
