"""TabSyn for the sampler and the command line."""

from pathlib import Path
from typing import Any

from rintaw_sampler.adapter import Adapter

from .checkpoint import is_export
from .folder import locate
from .model import TabSyn
from .solvers import Original


class TabSynAdapter(Adapter):
    """TabSyn draws from torch's global generator, which the sampler seeds. With `fast=False` it uses `Original()`."""

    forwarded = ()

    @classmethod
    def accepts(cls, model: object) -> bool:
        return isinstance(model, TabSyn)

    @classmethod
    def load(cls, path: Path, device: str | None) -> TabSyn | None:
        if is_export(path) or (path / "tabsyn").is_dir() or locate(path)[1]:
            return TabSyn.load(path, device=device)
        return None

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        return self.model.sample(n, *args, **(options if self.fast else {"solver": Original(), **options}))
