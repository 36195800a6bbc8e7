"""Check a config against the classes' signatures, and build them, through LightningCLI."""

from typing import Any

import yaml
from jsonargparse import ArgumentError
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from pomdp_rl.algorithms import Algorithm
from pomdp_rl.callbacks import Compile, Curriculum, Evaluation, LastCheckpoint, StepProgressBar
from pomdp_rl.callbacks.compile import CompileMode, require_compilable
from pomdp_rl.core.errors import UserError
from pomdp_rl.core.references import is_reference
from pomdp_rl.data import EnvDataModule
from pomdp_rl.experiments.accelerator import automatic_accelerator
from pomdp_rl.experiments.config.errors import explain
from pomdp_rl.experiments.config.interpolation import Place, put, users_text
from pomdp_rl.experiments.config.loading import Config, flatten_classes, nest_classes
from pomdp_rl.experiments.config.values import as_typed, restore_text
from pomdp_rl.experiments.measurements import Measurements
from pomdp_rl.experiments.tracking.settings import WandbSettings

_TRAINER_DEFAULTS = {
    "devices": 1,
    "max_epochs": -1,  # total_steps ends the run
    "enable_checkpointing": False,  # LastCheckpoint and Evaluation save
    "enable_model_summary": False,
}
_PRECISIONS = "None", "32", "32-true", "bf16-mixed"
_DESCRIPTION = (
    "Train an agent, or resume a run. --config takes a path or the name of a bundled config, and "
    "any --KEY VALUE overrides it. --model.help ARM lists an algorithm's keys."
)


class Experiment(LightningCLI):
    """The algorithm, data module and callbacks of a config. ``make_trainer`` adds the trainer."""

    model: Algorithm
    datamodule: EnvDataModule

    def __init__(self, config: Config | list[str]) -> None:
        self._given = config
        try:
            super().__init__(
                Algorithm,
                EnvDataModule,
                subclass_mode_model=True,
                save_config_callback=None,
                trainer_defaults=_TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_kwargs={"exit_on_error": False, "description": _DESCRIPTION},
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (ArgumentError, UserError, ValueError) as error:
            raise UserError(explain(error, self.parser, config)) from error

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--total_steps", type=int, required=True, help="Environment steps.")
        parser.add_argument("--run_dir", type=str | None, help="By default, a new one in runs/.")
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint to resume.")
        parser.add_argument("--curriculum", type=Curriculum | None, help="Levels to train on.")
        parser.add_argument("--compile", type=CompileMode | None, help="A mode of torch.compile.")
        parser.add_class_arguments(Evaluation, "evaluation")
        parser.add_class_arguments(LastCheckpoint, "checkpoint")
        parser.add_class_arguments(Measurements, "measurements")
        parser.add_class_arguments(WandbSettings, "wandb")
        parser.link_arguments("total_steps", "data.total_steps")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if isinstance(self._given, list):
            self.config = parser.parse_args(self._given)
        else:
            self._typed = as_typed(self._given, parser)
            self.config = parser.parse_object(nest_classes(self._typed))

    def instantiate_classes(self) -> None:
        self.config_init = self.parser.instantiate(self.config)
        self.model, self.datamodule = self.config_init.model, self.config_init.data
        self.evaluation: Evaluation = self.config_init.evaluation
        self.last_checkpoint: LastCheckpoint = self.config_init.checkpoint
        measurements = self.config_init.measurements
        self.milestones = measurements.make_milestones(self.config.evaluation.max_episode_steps)
        self._measuring = [*measurements.make_loggers(), self.milestones]
        self.datamodule.follow([self.config_init.curriculum])
        restore_text(self._typed, self.parser, self.datamodule.env_kwargs, self.datamodule.levels)
        references = self._references().items()
        self.model.references = {place[1:]: x for place, x in references if place[0] == "model"}

    def make_trainer(self, root_dir: str | None = None) -> Trainer:
        settings = self.config_init.trainer
        own = settings.callbacks or []
        callbacks = [self.config_init.curriculum, *(own if isinstance(own, list) else [own])]
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if settings.enable_progress_bar is not False and not has_bar:
            callbacks.append(StepProgressBar())
        if any(isinstance(callback, LastCheckpoint) for callback in callbacks):
            raise UserError("Remove LastCheckpoint from trainer.callbacks, and set checkpoint.KEY.")
        if self.config.compile:
            require_compilable(self.model)
            callbacks.append(Compile(self.config.compile))
        callbacks += [*self._measuring, self.evaluation, self.last_checkpoint]
        if settings.limit_train_batches is not None or settings.overfit_batches:
            raise UserError(
                "trainer.limit_train_batches and trainer.overfit_batches would drop updates that "
                "are due. Set data.updates_per_round or model.steps_per_update instead."
            )
        if str(settings.precision) not in _PRECISIONS:
            raise UserError(f"trainer.precision is 32 or bf16-mixed, not {settings.precision}.")
        if not self.model.automatic_optimization and (
            settings.gradient_clip_val or settings.accumulate_grad_batches != 1
        ):
            raise UserError(
                f"{type(self.model).__name__} takes neither trainer.gradient_clip_val nor "
                "trainer.accumulate_grad_batches. model.max_grad_norm clips its gradients."
            )
        is_auto = settings.accelerator == "auto"
        try:
            return self.instantiate_trainer(
                accelerator=automatic_accelerator() if is_auto else settings.accelerator,
                default_root_dir=root_dir,
                callbacks=[*filter(None, callbacks)],
                logger=False if settings.logger in (None, True) else settings.logger,
            )
        except (MisconfigurationException, ValueError) as error:
            raise UserError(f"Check the trainer keys: {error}") from error

    def resolved_config(self) -> Config:
        """Every value, defaults included, except those that tie a run to its folder."""
        config = flatten_classes(yaml.safe_load(self.parser.dump(self.config, skip_unset=False)))
        del config["ckpt_path"]
        levels = (config["curriculum"] or {}).get("levels")
        restore_text(self._typed, self.parser, config["data"]["env_kwargs"], levels)
        references = self._references()
        for place, _ in [*users_text(config)]:  # a value that became a number is no secret
            if place in references:
                put(config, place, references[place])
        trainer = {key: value for key, value in config.pop("trainer").items() if value is not None}
        return {**config, "run_dir": None, "trainer": trainer}

    def _references(self) -> dict[Place, str]:
        return {place: text for place, text in users_text(self._given) if is_reference(text)}
