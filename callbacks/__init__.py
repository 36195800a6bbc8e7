"""Lightning callbacks. Import them as ``pomdp_rl.callbacks``, never as ``callbacks``."""

from pomdp_rl.callbacks.compile import Compile
from pomdp_rl.callbacks.curriculum import Curriculum
from pomdp_rl.callbacks.entropy import EntropyDecay
from pomdp_rl.callbacks.episode_windows import EpisodeWindows
from pomdp_rl.callbacks.epsilon import EpsilonAnnealing
from pomdp_rl.callbacks.evaluation import Evaluation
from pomdp_rl.callbacks.histograms import ValueHistograms
from pomdp_rl.callbacks.imitation import Imitation
from pomdp_rl.callbacks.last_checkpoint import LastCheckpoint
from pomdp_rl.callbacks.learning_rate import LearningRateDecay
from pomdp_rl.callbacks.milestones import Milestones
from pomdp_rl.callbacks.periodic_target_update import PeriodicTargetUpdate
from pomdp_rl.callbacks.progress import StepProgressBar
from pomdp_rl.callbacks.sharpening import Sharpening
from pomdp_rl.callbacks.target_update import SoftTargetUpdate
from pomdp_rl.callbacks.thompson_sampling import ThompsonSampling
from pomdp_rl.callbacks.time_estimate import TimeEstimate

__all__ = [
    "Compile",
    "Curriculum",
    "EntropyDecay",
    "EpisodeWindows",
    "EpsilonAnnealing",
    "Evaluation",
    "Imitation",
    "LastCheckpoint",
    "LearningRateDecay",
    "Milestones",
    "PeriodicTargetUpdate",
    "Sharpening",
    "SoftTargetUpdate",
    "StepProgressBar",
    "ThompsonSampling",
    "TimeEstimate",
    "ValueHistograms",
]
