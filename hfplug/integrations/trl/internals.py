"""Wrap the private method with which TRL's trainers prepare a dataset."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial, wraps
from operator import attrgetter
from typing import Any
from weakref import WeakSet

from datasets import Dataset

from hfplug.errors import FallbackWarning
from hfplug.integrations.trl.deferred import DeferredDataset, Preparation, finished

_PREPARE = "_prepare_dataset"
_warned: WeakSet[Any] = WeakSet()


def wrapped_methods(trainer_class: type, is_on: Callable[[], bool]) -> dict[str, Any]:
    """The methods to set on a trainer's class. They do no more than its own unless `is_on()`."""
    initialize, original = vars(trainer_class)["__init__"], vars(trainer_class).get(_PREPARE)
    is_trls = inspect.isfunction(original) and original.__globals__["__name__"].startswith("trl.")

    def is_replaced(trainer: Any) -> bool:
        return not is_trls or getattr(type(trainer), _PREPARE) is not methods[_PREPARE]

    @wraps(initialize)
    def init(trainer: Any, /, *args: Any, **kwargs: Any) -> None:
        if is_on() and is_replaced(trainer):
            has = "its own" if hasattr(trainer, _PREPARE) else "no"
            _warn_once(trainer, f"{type(trainer).__name__}, which has {has} {_PREPARE}")
        initialize(trainer, *args, **kwargs)

    def prepare(trainer: Any, dataset: Any, *others: Any, **named: Any) -> Any:
        assert original
        if is_on() and not is_replaced(trainer):
            if not isinstance(dataset, Dataset):
                _warn_once(trainer, f"the rows of an {type(dataset).__name__}")
            else:
                config, warn = _config_among(others, named), partial(_warn_once, trainer)
                job = Preparation(trainer_class.__name__, config, warn, attrgetter("_fingerprint"))
                dataset = DeferredDataset(dataset, job)
        return finished(original(trainer, dataset, *others, **named))

    methods = {"__init__": init} | (
        {_PREPARE: wraps(original)(prepare)} if original and is_trls else {}
    )
    return methods


def _config_among(positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    given = (*positional, *named.values())
    return next((value for value in given if hasattr(value, "dataset_num_proc")), None)


def _warn_once(trainer: Any, cause: str) -> None:
    if trainer not in _warned:
        _warned.add(trainer)
        warnings.warn(
            f"hfplug leaves the dataset to TRL, which is right but slower. Not covered: {cause}",
            FallbackWarning,
            stacklevel=3,
        )
