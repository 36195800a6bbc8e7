"""Lightning callbacks. Import them as ``pomdp_rl.callbacks``, never as ``callbacks``."""

from pomdp_rl.callbacks.curriculum import Curriculum
from pomdp_rl.callbacks.epsilon import EpsilonAnnealing
from pomdp_rl.callbacks.evaluation import Evaluation
from pomdp_rl.callbacks.learning_rate import LearningRateDecay
from pomdp_rl.callbacks.progress import StepProgressBar
from pomdp_rl.callbacks.target_update import SoftTargetUpdate

__all__ = [
    "Curriculum",
    "EpsilonAnnealing",
    "Evaluation",
    "LearningRateDecay",
    "SoftTargetUpdate",
    "StepProgressBar",
]
