"""What each Python process under `hfplug run` imports as it starts.

That may be an old Python, or one without hfplug, so this file asks little of either.
"""

import os
import sys


class _WarnAtTransformers:
    """Finds no module, but sees which are imported. Other programs have no use for a warning."""

    warned = False

    def find_spec(self, name: str, *_: object) -> None:
        if name == "transformers.tokenization_utils_base" and not self.warned:
            import warnings

            self.warned = True
            advice = "tokenizers are as slow as before. Install hfplug for " + sys.executable
            warnings.warn("hfplug run cannot import hfplug, so " + advice, stacklevel=1)


def _patch() -> None:
    try:
        from hfplug import patch
    except (ImportError, SyntaxError):
        sys.meta_path.insert(0, _WarnAtTransformers())
    else:
        patch()


def _import_the_users_own() -> None:
    """Python imports only the first `sitecustomize` on its path, and this one hides the rest."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    try:
        _import_the_users_own()  # first, as it may put hfplug on the path
    finally:
        _patch()
