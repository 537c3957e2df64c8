"""The `.resume` file: a run's model and optimizer state after its latest epoch, in safetensors format.

Its keys are a stored format. Tensors are "model/KEY" and "PARAMETER_INDEX/OPTIMIZER_KEY", and the metadata
has "run" (the fingerprint), "steps" and "history".
"""

import json
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from dynalens.backend.errors import DynalensError
from dynalens.backend.files import remove_temporary_files, write_atomically
from dynalens.backend.models.checkpoint import clone_state_dict
from dynalens.backend.training import distributed
from dynalens.backend.training.metrics import EpochMetrics
from dynalens.backend.training.train_step import TrainStep


@dataclass
class TrainingStateCheckpoint:
    path: Path
    force: bool = False  # start a new run even if `path` holds another run's state
    fingerprint: str = ""  # set by `bind_run`

    def bind_run(self, fingerprint: str, is_equivalent: Callable[[str], bool] = lambda _: False) -> None:
        """Select the state file of the run `fingerprint`. Another run's file is never overwritten.

        `is_equivalent` accepts other fingerprints of the same run, as earlier releases wrote them.
        """
        self.fingerprint = fingerprint
        alternate_path = self.path.with_suffix(f".{fingerprint[:8]}{self.path.suffix}")
        if alternate_path.exists():
            self.path = alternate_path
        if not self.path.exists():
            return
        saved_fingerprint = self._read_metadata().get("run", "")
        if saved_fingerprint == fingerprint or is_equivalent(saved_fingerprint):
            return
        if not self.force or self.path == alternate_path:
            advice = f"delete {self.path.name}" if self.force else "add --force"
            raise DynalensError(
                f"{self.path} belongs to an interrupted run with other images or options. Repeat that run's "
                f"command to finish it, or {advice} to start a new run."
            )
        if distributed.is_primary():
            message = "Keeping %s, the state of another interrupted run; this run's state goes to %s."
            logging.getLogger("dynalens").warning(message, self.path, alternate_path)
        self.path = alternate_path

    def read_model_keys(self) -> set[str]:
        """The saved model's state-dict keys; empty for a new run."""
        if not self.path.exists():
            return set()
        with safe_open(self.path, framework="pt") as file:
            keys: list[str] = file.keys()
        return {key.removeprefix("model/") for key in keys if key.startswith("model/")}

    def _read_metadata(self) -> dict[str, str]:
        try:
            with safe_open(self.path, framework="pt") as file:
                return file.metadata() or {}
        except (OSError, SafetensorError):
            return {}

    def save(self, train_step: TrainStep, history: list[EpochMetrics]) -> None:
        if not distributed.is_primary():
            return
        tensors = {f"model/{name}": tensor for name, tensor in train_step.model.state_dict().items()}
        for index, state in train_step.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        metadata = {
            "run": self.fingerprint,
            "steps": str(train_step.completed_steps),
            "history": json.dumps([metrics.model_dump() for metrics in history]),
        }
        write_atomically(self.path, save(clone_state_dict(tensors), metadata), force=True)

    def discard(self) -> None:
        if distributed.is_primary():
            self.path.unlink(missing_ok=True)
            remove_temporary_files(self.path)

    def load(self, train_step: TrainStep) -> list[EpochMetrics]:
        """Restore `train_step` and its model, and return the history. Without a file, this returns []."""
        if not self.path.exists():
            return []
        metadata = self._read_metadata()
        tensors_by_prefix: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in load_file(self.path).items():
            prefix, _, name = key.partition("/")
            tensors_by_prefix[prefix][name] = tensor
        train_step.model.load_state_dict(tensors_by_prefix.pop("model"))
        optimizer = train_step.optimizer
        optimizer_state = {int(index): state for index, state in tensors_by_prefix.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
        # The fused optimizer requires each state tensor to have the memory format of its parameter.
        for parameter, state in optimizer.state.items():
            for name in state.keys() - {"step"}:
                state[name] = torch.empty_like(parameter).copy_(state[name])
        train_step.completed_steps = int(metadata["steps"])
        return [EpochMetrics.model_validate(fields) for fields in json.loads(metadata["history"])]
