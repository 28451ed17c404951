"""A sampler as plain, versioned values beside its model, so that a saved one names no private module of ours."""

import sys
from dataclasses import dataclass, fields
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import adapter as adapter_module
from ..adapter import Adapter
from ..errors import InputError
from ..marking.config import MarkConfig
from ..marking.run import Job
from ..methods import layered, paper
from .randomness import PrivateRandom
from .registry import adapter_for

FORMAT = 3
_METHODS: dict[str, Any] = {"Layered": layered.Layered, "Paper": paper.Paper}

# Version 1 pickled objects under their modules' paths, and these modules have moved since. Its other paths still hold:
# sampling.sampler, .stream, .randomness and .libraries. Unpickling imports the first before any other.
sys.modules["rintaw_sampler.sampling.adapter"] = adapter_module
sys.modules["rintaw_sampler.mark.layered"] = layered
sys.modules["rintaw_sampler.mark.paper"] = paper
sys.modules["rintaw_sampler.sampling.settings"] = _settings = ModuleType("settings")
vars(_settings)["Settings"] = SimpleNamespace


@dataclass(frozen=True)
class State:
    """All that a sampler carries on from, but its key."""

    adapter: Adapter
    config: MarkConfig
    random: PrivateRandom | None
    first_row: int = 0
    job: Job | None = None


def pack(state: State) -> dict[str, Any]:
    """An adapter shipped here is saved as its attributes, and found again from the model. Any other is saved whole."""
    method: Any = state.config.method
    saved_method = type(method).__name__, {field.name: getattr(method, field.name) for field in fields(method)}
    shipped = type(state.adapter).__module__.startswith(("rintaw_sampler.adapters.", "rintaw_sampler.sampling."))
    return {
        "format": FORMAT,
        "adapter": dict(vars(state.adapter)) if shipped else state.adapter,
        "settings": state.config.keywords() | {"method": saved_method},
        "random": state.random and state.random.states,
        "first_row": state.first_row,
        "job": state.job and tuple(state.job),
    }


def unpack(saved: dict[str, Any]) -> State:
    if saved.get("format") == 1:
        saved = _from_version_1(saved)
    if saved.get("format") == 2:  # Its job has no name that shards could share, so each call is a run.
        saved = saved | {"format": FORMAT, "job": None}
    if saved.get("format") != FORMAT:
        raise InputError("This sampler was saved by another release of rintaw-sampler. Load it with that release.")
    adapter, method = saved["adapter"], saved["settings"]["method"]
    if isinstance(adapter, dict):
        adapter = adapter_for(adapter["model"])
        vars(adapter).update(saved["adapter"])
    config = MarkConfig.of(**saved["settings"] | {"method": method and _METHODS[method[0]](**method[1])})
    random = saved["random"] and PrivateRandom(saved["random"])
    return State(adapter, config, random, saved["first_row"], saved["job"] and Job(*saved["job"]))


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Settings and method fields that version 1 lacked take their defaults."""
    config, first_row = MarkConfig.of(**vars(saved["settings"])), saved["_first_row"]
    return pack(State(saved["adapter"], config, saved["_random"], first_row))
