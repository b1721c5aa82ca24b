"""The `hfplug` command. `main.py` says how to add a command."""
