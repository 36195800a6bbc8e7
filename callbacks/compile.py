"""Compile the update with ``torch.compile``."""

import logging
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, Literal, get_args

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from pomdp_rl.core.errors import UserError, require_one_of
from pomdp_rl.networks import Network

CompileMode = Literal["default", "reduce-overhead", "max-autotune"]
Step = Callable[..., Any]
MOST_GRAPHS = 64  # of one function. Layers share their code, and each needs its own graphs.
_WITHOUT_CUDA_GRAPHS = {"reduce-overhead": "default", "max-autotune": "max-autotune-no-cudagraphs"}

log = logging.getLogger(__name__)


def require_compilable(algorithm: Any) -> None:
    """Refuse an algorithm whose update torch cannot compile."""
    if not algorithm.automatic_optimization:
        raise UserError(
            f"{type(algorithm).__name__} cannot be compiled: its update is not one loss and "
            "its backward pass. Set compile to null, or use ppo.yaml or a2c.yaml."
        )


class Compile(Callback):
    """Compiles ``training_step`` and its backward pass; with a memory, the layers around that.

    No module is wrapped, so checkpoints keep their keys. Acting, whose batches vary in size, is
    never compiled.

    Args:
        mode: That of torch.compile. On a GPU, all but default replay the update as CUDA graphs.
        backend: That of torch.compile.
    """

    def __init__(self, mode: CompileMode = "default", backend: str = "inductor") -> None:
        require_one_of(get_args(CompileMode), compile=mode)
        self._mode, self._backend = mode, backend

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        require_compilable(pl_module)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        mode: str = self._mode
        has_graphs = pl_module.device.type == "cuda" and mode != "default"
        # Each size of batch would need its own graph, and a replay overwrites the last gradients.
        if has_graphs and (pl_module.state_size or trainer.accumulate_grad_batches > 1):
            log.warning("No CUDA graphs, since there is a memory or gradients are accumulated.")
            mode, has_graphs = _WITHOUT_CUDA_GRAPHS[mode], False

        torch.compiler.reset()  # or the sizes of earlier runs would count as changes of this one's
        compiler = partial(torch.compile, mode=mode, backend=self._backend)
        if pl_module.state_size:
            # Parts share their code, so torch would take their different widths for varying ones.
            step = _around_memory(pl_module, partial(compiler, dynamic=False))
        else:
            step = _whole(pl_module, compiler, has_graphs)

        settings: Any = torch.compiler.config  # torch adds its methods at run time

        @wraps(pl_module.training_step)  # Lightning reads the signature
        def training_step(*args: Any, **kwargs: Any) -> Any:
            try:
                with settings.patch(recompile_limit=MOST_GRAPHS):
                    return step(*args, **kwargs)
            except Exception as error:
                _explain_missing_compiler(error)
                raise

        pl_module.training_step = training_step

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        vars(pl_module).pop("training_step", None)

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")


class _HeldMetrics:
    """Stands in for the round's metrics, whose changing counts would recompile every update."""

    def __init__(self) -> None:
        self.rows: list[Mapping[str, Any]] = []

    def record(self, values: Mapping[str, Any]) -> None:
        self.rows.append(values)


def _whole(algorithm: Any, compiler: Callable[[Step], Step], has_graphs: bool) -> Step:
    compiled = compiler(algorithm.training_step)

    def step(*args: Any, **kwargs: Any) -> Any:
        if has_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        metrics, held = algorithm.metrics, _HeldMetrics()
        algorithm.metrics = held
        try:
            outputs, rows = compiled(*args, **kwargs), held.rows
        finally:
            algorithm.metrics = metrics
        if has_graphs:  # the next replay overwrites these, and metrics and histograms outlive it
            outputs, rows = _cloned(outputs), [*map(_cloned, rows)]
        for row in rows:
            metrics.record(row)
        return outputs

    return step


def _cloned(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _cloned(x) for key, x in value.items()}
    return value.clone() if isinstance(value, Tensor) else value


def _around_memory(algorithm: Any, compiler: Callable[[Step], Step]) -> Step:
    """Torch cannot trace an LSTM, and would cut the whole step into dozens of graphs."""
    networks = [module for module in algorithm.modules() if isinstance(module, Network)]
    parts = [part for x in networks for part in (x.encoder, x.head) if [*part.parameters()]]
    forwards: dict[nn.Module, Step] = {x: _for_any_batch(compiler(x.forward)) for x in parts}
    plain = algorithm.training_step

    def step(*args: Any, **kwargs: Any) -> Any:
        for part, forward in forwards.items():
            vars(part)["forward"] = forward
        try:
            return plain(*args, **kwargs)
        finally:
            for part in forwards:
                del vars(part)["forward"]

    return step


def _for_any_batch(compiled: Step) -> Step:
    def forward(*inputs: Tensor) -> Tensor:
        for steps in inputs:  # sequences end with their episodes
            torch._dynamo.maybe_mark_dynamic(steps, 0)  # torch has no public way to say so
        return compiled(*inputs)

    return forward


def _explain_missing_compiler(error: Exception) -> None:
    cause = getattr(error, "inner_exception", error)
    if type(cause).__name__ in ("InvalidCxxCompiler", "TritonMissing", "GPUTooOldForTriton"):
        raise UserError(
            "Compiling needs a C++ compiler such as g++, and on CUDA a GPU that Triton supports. "
            f"Install what is missing, or set compile to null. {str(cause).splitlines()[0]}"
        ) from error
