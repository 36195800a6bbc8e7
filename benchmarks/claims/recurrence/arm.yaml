# Algorithm 1, with an update for every 32 steps.
extends: task.yaml
model: {class_path: pomdp_rl.algorithms.ARM, n_step: 5, tau: 0.01}
data: {updates_per_round: 128}
