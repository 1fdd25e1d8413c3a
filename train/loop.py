"""The training loop that every model shares: seeded, resumable, and distributed under torchrun."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from lensfr.device.storage.files import write_atomically
from lensfr.errors import LensfrError
from lensfr.train.data.cache import Batch, ExampleCache
from lensfr.train.data.portraits import PortraitDataset
from lensfr.train.export import load_onnx_weights
from lensfr.train.optimiser import Optimiser
from lensfr.train.precision import enable_autocast
from lensfr.train.recipes.recipe import Recipe, Sampler
from lensfr.train.report import History, TrainingReporter
from lensfr.train.schedule import Position, Schedule, StepSchedule, TimeSchedule

_CHECKPOINT_FORMAT = 2
_MAX_VALIDATION_EXAMPLES = 500
# The validation set's fraction of the time allowed for generating examples.
_VALIDATION_GENERATION_FRACTION = 0.1
_MAX_VALIDATION_BATCHES = 8


@dataclass(frozen=True)
class RunConfig:
    """The settings of a run. Exactly one of `step_count` and `limit_seconds` is set."""

    output_directory: Path
    step_count: int | None
    limit_seconds: float | None
    learning_rate: float
    seed: int
    batch_size: int | None  # None selects the recipe's
    max_example_count: int
    cache_directory: Path
    worker_count: int
    options: dict[str, Any]  # the command's options, which a resumed run must repeat

    @property
    def checkpoint_path(self) -> Path:
        return self.output_directory / "checkpoint.pt"


def is_leader() -> bool:
    """Return whether this is the process that reports and saves."""
    return os.environ.get("RANK", "0") == "0"


def train_network(
    recipe: Recipe,
    training_portraits: PortraitDataset,
    validation_portraits: PortraitDataset,
    initial_model_path: Path | None,
    config: RunConfig,
) -> tuple[Tensor, int]:
    """Train `recipe.network` in place, and leave it on the CPU.

    Return validation inputs for calibrating the quantiser, and the number of steps taken.
    """
    with _join_process_group() as (rank, world_size, device):
        modules = recipe.network, *recipe.get_frozen_networks()
        for module in modules:
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = Optimiser(recipe.network, config.learning_rate)
        position, history = _load_checkpoint(recipe, optimiser, config)
        schedule = _create_schedule(config, position, device)

        default_size = recipe.cpu_batch_size if device.type == "cpu" else recipe.gpu_batch_size
        batch_size = config.batch_size or default_size
        example_count = config.max_example_count
        validation_batch_count = _MAX_VALIDATION_BATCHES
        if config.step_count:
            sample_count = config.step_count * batch_size * world_size
            example_count = min(example_count, math.ceil(sample_count / recipe.uses_per_example))
            validation_batch_count = min(validation_batch_count, 1 + config.step_count // 50)

        cache = ExampleCache(
            config.cache_directory, config.seed, config.worker_count, device, rank, world_size
        )
        timeout = schedule.generation_seconds * (1 - _VALIDATION_GENERATION_FRACTION)
        sampler = _create_sampler(recipe, training_portraits, example_count, cache, timeout)
        load_batch = partial(_sample_batch, sampler, batch_size, device, (config.seed, rank))

        timeout = schedule.generation_seconds * _VALIDATION_GENERATION_FRACTION
        example_count = min(example_count, _MAX_VALIDATION_EXAMPLES)
        sampler = _create_sampler(recipe, validation_portraits, example_count, cache, timeout)
        validation = [
            _sample_batch(sampler, recipe.cpu_batch_size, device, (config.seed, -1), index)
            for index in range(validation_batch_count)
        ]
        inputs = torch.cat([batch["input"] for batch in validation])

        if initial_model_path and not position.step:
            load_onnx_weights(recipe.network, initial_model_path, inputs)
        if device.type == "cuda":
            for module in modules:
                module.compile(dynamic=False)
        _run_steps(recipe, optimiser, load_batch, validation, config, schedule, history)
    recipe.network.cpu().eval()
    return inputs.cpu(), position.step


def _create_schedule(config: RunConfig, position: Position, device: torch.device) -> Schedule:
    if config.step_count:
        return StepSchedule(config.step_count, position)
    assert config.limit_seconds
    return TimeSchedule(config.limit_seconds, position, device)


@torch.no_grad()
def _create_sampler(
    recipe: Recipe,
    portraits: PortraitDataset,
    example_count: int,
    cache: ExampleCache,
    timeout: float,
) -> Sampler:
    """Load the recipe's datasets, generating missing examples for at most `timeout` seconds."""
    specs = recipe.get_dataset_specs(portraits, example_count)
    fingerprint = portraits.compute_fingerprint()
    datasets = [cache.load_dataset(spec, fingerprint, timeout / len(specs)) for spec in specs]
    torch.manual_seed(cache.seed)
    with cache.device:
        return recipe.make_sampler(*datasets)


@torch.no_grad()
def _sample_batch(
    sampler: Sampler, batch_size: int, device: torch.device, seed: tuple[int, int], step: int
) -> Batch:
    """Return a batch that depends only on `seed` and `step`, so that runs resume exactly."""
    torch.manual_seed(hash((*seed, step)))
    with device:
        return sampler(batch_size)


def _run_steps(
    recipe: Recipe,
    optimiser: Optimiser,
    load_batch: Callable[[int], Batch],
    validation: list[Batch],
    config: RunConfig,
    schedule: Schedule,
    history: History,
) -> None:
    model = recipe.network
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    position = schedule.position
    with TrainingReporter(
        config.output_directory, position, history, quiet=not is_leader()
    ) as report:
        while position.progress < 1:
            batch = load_batch(position.step)
            _, losses = _run_forward_pass(recipe, model.train(), batch)
            weights = recipe.get_loss_weights(position.progress)
            weighted = [loss * weights[term] for term, loss in losses.items()]
            torch.stack(weighted).sum().backward()  # type: ignore[no-untyped-call]
            saved_count = int(position.progress * schedule.checkpoint_count)
            schedule.advance_position()
            optimiser.step(position.progress)
            report.record_step(losses, len(batch["input"]))
            if is_leader() and int(position.progress * schedule.checkpoint_count) > saved_count:
                report.record_validation(*_validate_network(recipe, validation))
                _save_checkpoint(recipe, optimiser, config, position, history)


def _run_forward_pass(
    recipe: Recipe, model: nn.Module, batch: Batch
) -> tuple[Any, dict[str, Tensor]]:
    """Return the model's output and the loss terms."""
    images = batch["input"].contiguous(memory_format=torch.channels_last)
    with enable_autocast(images.device):
        output = model(images)
        return output, recipe.compute_losses(output, batch)


@torch.no_grad()
def _validate_network(
    recipe: Recipe, validation: list[Batch]
) -> tuple[dict[str, float], list[Tensor]]:
    """Return the mean of each loss term, and preview images from the last batch."""
    means: dict[str, float] = defaultdict(float)
    for batch in validation:
        with torch.compiler.set_stance("force_eager"):  # too few batches to repay compiling
            output, losses = _run_forward_pass(recipe, recipe.network.eval(), batch)
        for term, value in losses.items():
            means[term] += value.item() / len(validation)
    return dict(means), recipe.get_preview_rows(output, batch)


@contextmanager
def _join_process_group() -> Iterator[tuple[int, int, torch.device]]:
    """Yield this process's rank, the number of processes under torchrun, and its device."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if "RANK" not in os.environ:
        yield 0, 1, device
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size(), device
    finally:
        distributed.destroy_process_group()


def _load_checkpoint(
    recipe: Recipe, optimiser: Optimiser, config: RunConfig
) -> tuple[Position, History]:
    """Restore the network and the optimiser from the run's checkpoint, if it has one."""
    path = config.checkpoint_path
    message = [torch.load(path, "cpu") if is_leader() and path.exists() else None]
    if distributed.is_initialized():  # other machines may have no access to the leader's disk
        distributed.broadcast_object_list(message)
    (state,) = message
    if state is None:
        return Position(), []
    if state.get("format") != _CHECKPOINT_FORMAT:
        raise LensfrError(
            f"{path} was written by another release of lensfr-train. "
            "Finish the run with that release, or choose another --out."
        )
    changed = [key for key, value in config.options.items() if state["options"].get(key) != value]
    if changed:
        raise LensfrError(
            f"{config.output_directory} holds a run with other settings ({', '.join(changed)}). "
            "Repeat its command to resume it, or choose another --out."
        )
    recipe.network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    return Position(**state["position"]), state["history"]


def _save_checkpoint(
    recipe: Recipe, optimiser: Optimiser, config: RunConfig, position: Position, history: History
) -> None:
    state = {
        "format": _CHECKPOINT_FORMAT,
        "options": config.options,
        "position": asdict(position),
        "history": history,
        "network": recipe.network.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    with write_atomically(config.checkpoint_path) as file:
        torch.save(state, file)
