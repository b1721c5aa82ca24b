"""`patch`: plug the tokenizers that transformers loads, and prepare the datasets of TRL's trainers.

Importing this imports nothing heavy.
"""

import sys
import warnings
from contextvars import ContextVar
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

from hfplug.errors import FallbackWarning

_BASE_MODULE = "transformers.tokenization_utils_base"
_TRAINERS = {
    f"trl.trainer.{name.lower()}_trainer": f"{name}Trainer"
    for name in ("SFT", "DPO", "KTO", "Reward")
}
_MODULES = (_BASE_MODULE, *_TRAINERS)
# Users build these from a file. Their subclasses come from `from_pretrained`.
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")

_plugging = ContextVar("plugging", default=False)
_in_force: set["Patch"] = set()
_replaced: list[tuple[type, str, Any, Any]] = []  # a class, a name, our method, and its own or None


class Patch:
    """What `patch` returns. A `with` block undoes it at its end."""

    def undo(self) -> None:
        """Tokenizers that are loaded from now on are ordinary. Plugged ones stay plugged."""
        _in_force.discard(self)
        if not _in_force:
            _remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def patch() -> Patch:
    """Make every fast tokenizer that transformers loads from now on a plugged one.

        hfplug.patch()
        tokenizer = AutoTokenizer.from_pretrained(name)

    TRL's SFT, DPO, KTO and reward trainers then also get their datasets prepared by hfplug.

    What is not covered works as before, with one `FallbackWarning`. Saved and
    pickled tokenizers load without hfplug. Call `undo()` on the result to stop.
    """
    if not _in_force:
        for name in filter(sys.modules.__contains__, _MODULES):
            _install(sys.modules[name])
        sys.meta_path.insert(0, _InstallOnImport)
    _in_force.add(handle := Patch())
    return handle


class _InstallOnImport:
    """An import finder that has the others find one of `_MODULES`, and patches it once run."""

    asking = False  # another finder may ask all the others too, and so this one again

    @classmethod
    def find_spec(cls, name: str, *where: Any) -> ModuleSpec | None:
        if name not in _MODULES or cls.asking:
            return None
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        try:
            cls.asking = True
            spec = next(filter(None, (finder.find_spec(name, *where) for finder in finders)), None)
        finally:
            cls.asking = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and _in_force:  # a loader may serve other modules too
                    _install(module)

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _install(module: ModuleType) -> None:
    if module.__name__ == _BASE_MODULE:
        patched = module.PreTrainedTokenizerBase
        methods = _plugging_methods(patched)
    else:
        try:
            from hfplug.integrations.trl.internals import wrapped_methods

            patched = getattr(module, _TRAINERS[module.__name__])
            methods = wrapped_methods(patched, lambda: bool(_in_force))
        except Exception as error:  # the program never asked for hfplug, so it must go on without
            warnings.warn(
                f"hfplug leaves {module.__name__} as it is: {error!r}", FallbackWarning, 2
            )
            return
    for name, method in methods.items():
        _replaced.append((patched, name, method, vars(patched).get(name)))
        setattr(patched, name, method)


def _plugging_methods(base: Any) -> dict[str, Any]:
    load, initialize = base.from_pretrained.__func__, base.__init__

    @wraps(load)
    def from_pretrained(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        _plug(tokenizer := load(cls, *args, **kwargs))
        return tokenizer

    @wraps(initialize)
    def init(tokenizer: Any, /, *args: Any, **kwargs: Any) -> None:
        initialize(tokenizer, *args, **kwargs)
        if type(tokenizer).__name__ in _GENERIC_CLASSES:
            _plug(tokenizer)

    def set_state(tokenizer: Any, state: dict[str, Any]) -> None:
        """Pickles do not name hfplug, yet the workers of `num_proc` get tokenizers by pickle."""
        vars(tokenizer).update(state)
        if getattr(tokenizer, "backend_tokenizer", None) is not None:
            _plug(tokenizer)

    return {
        "from_pretrained": classmethod(from_pretrained),
        "__init__": init,
        "__setstate__": vars(base).get("__setstate__", set_state),
    }


def _remove() -> None:
    if _InstallOnImport in sys.meta_path:
        sys.meta_path.remove(_InstallOnImport)
    while _replaced:
        base, name, ours, original = _replaced.pop()
        if vars(base).get(name) is not ours:
            continue  # another library has wrapped ours, which stays in place and plugs no more
        if original is None:
            delattr(base, name)
        else:
            setattr(base, name, original)


def _plug(tokenizer: Any) -> None:
    # To test a new version of transformers, plugging builds tokenizers too.
    if _plugging.get() or not _in_force:
        return
    token = _plugging.set(True)
    try:
        from hfplug.integrations.transformers.plugging import plug_in_place

        plug_in_place(tokenizer, portable=True)
    except FallbackWarning:  # the user has made warnings errors
        raise
    except Exception as error:  # the program never asked for hfplug, so it must go on without
        message = f"hfplug leaves {type(tokenizer).__name__} to transformers: {error!r}"
        warnings.warn(message, FallbackWarning, stacklevel=3)
    finally:
        _plugging.reset(token)
