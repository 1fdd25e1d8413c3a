"""Keeps loaded networks for a process that opens an `Installation` for each request."""

from functools import lru_cache
from pathlib import Path

from lensfr.device.inference.manifest import Role
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.inference.session import Network


class _CachingRegistry(ModelRegistry):
    """Loads each network once. A network has no state, so threads can share it."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._networks: dict[tuple[Role, str | None], Network] = {}

    def load_network(self, role: Role, name: str | None = None) -> Network:
        if (role, name) not in self._networks:
            self._networks[role, name] = super().load_network(role, name)
        return self._networks[role, name]


@lru_cache(1)
def get_shared_registry(directory: Path, directory_version: object) -> ModelRegistry:
    """Return the same registry until `directory_version` changes, which releases its networks."""
    return _CachingRegistry(directory)
