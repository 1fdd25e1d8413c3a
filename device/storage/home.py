"""The home: the data directory that holds one installation's calibration, gallery and models."""

import os
from dataclasses import dataclass
from pathlib import Path

from lensfr.device.storage.files import create_private_directory
from lensfr.errors import LensfrError

_SYSTEM_HOME = Path("/var/lib/lensfr")


@dataclass(frozen=True)
class Home:
    path: Path
    models: Path
    is_simulated: bool = False

    @classmethod
    def open(cls, path: Path | None) -> "Home":
        """Return the home at `path`. For None, use the system's if it exists, else the user's."""
        if path is None:
            path = _SYSTEM_HOME if _SYSTEM_HOME.exists() else _get_user_home()
        if not path.exists():
            path.mkdir(0o700, parents=True, exist_ok=True)
        if not path.is_dir():
            raise LensfrError(f"The data directory {path} is a file. Name another with --home.")
        if not os.access(path, os.R_OK | os.X_OK):
            raise LensfrError(
                f"You may not read the data directory {path}. "
                "Use sudo, or name another with --home."
            )
        return cls(path, path / "models")

    def get_simulation_home(self) -> "Home":
        """Return the simulator's home, which shares only the models with this one."""
        return Home(create_private_directory(self.simulation), self.models, is_simulated=True)

    @property
    def simulation(self) -> Path:
        return self.path / "simulation"

    @property
    def calibration(self) -> Path:
        return self.path / "calibration.npz"

    @property
    def calibration_report(self) -> Path:
        return self.path / "calibration.png"

    @property
    def refused_calibration(self) -> Path:
        """A drawing of the latest calibration's frame, if that calibration was refused."""
        return self.path / "calibration-refused.png"

    @property
    def self_test(self) -> Path:
        """The results of the last self-test."""
        return self.path / "self-test.json"

    @property
    def picture(self) -> Path:
        """The image file to which a simulation writes its reconstruction."""
        return self.path / "picture.png"

    @property
    def gallery(self) -> Path:
        return self.path / "gallery.db"

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def log(self) -> Path:
        return self.path / "events.db"

    @property
    def token(self) -> Path:
        """The door's own credential for the console."""
        return self.path / "token"

    @property
    def named_tokens(self) -> Path:
        return self.path / "tokens.db"

    @property
    def sessions(self) -> Path:
        """The browsers that are signed in to the console."""
        return self.path / "sessions.json"

    @property
    def restore_staging(self) -> Path:
        """The staging directory of a restore that has not finished."""
        return self.path / ".restoring"

    @property
    def orders(self) -> Path:
        """The door's overrides: a hold-open, a lockdown and the unlock schedule."""
        return self.path / "orders.json"

    @property
    def last_lock(self) -> Path:
        """The settings of the last lock driven, for locking it when `config.toml` is unusable."""
        return self.path / "last-lock.toml"


def _get_user_home() -> Path:
    from platformdirs import user_data_path  # a door uses the system's home, and starts sooner

    return user_data_path("lensfr", False)
