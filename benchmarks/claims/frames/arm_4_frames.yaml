# Algorithm 1, with an update for every 16 steps.
extends: task.yaml
model: {class_path: pomdp_rl.algorithms.ARM, tau: 0.01}
data: {frame_stack: 4, updates_per_round: 128}
