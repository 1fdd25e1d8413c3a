"""`Installation.check_lights`: tests the illuminators during installation."""

from lensfr.calibrate import lights
from lensfr.calibrate.lights_report import LightsReport
from lensfr.device.decision.pipeline import open_live_pipeline
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import ConfigError


def check_lights(home: Home) -> LightsReport:
    config = read_config(home.config)
    if config.lights is None:
        raise ConfigError(f"There are no lamps to test. Set [lights] in {home.config}.")
    with acquire_instance_lock(home), open_live_pipeline(home, config) as pipeline:
        assert pipeline.camera.lamps
        return lights.check_lights(pipeline, pipeline.camera.lamps, config.lights)
