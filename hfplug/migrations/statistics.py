"""Statistics as the first release pickled them: as the attributes of an object."""

from typing import Any

from hfplug.corpus.results import Stats


class FirstStats:
    def __new__(cls) -> Any:
        """The pickle fills in its attributes. Those that it lacks keep their defaults."""
        return Stats()
