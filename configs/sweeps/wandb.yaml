# A search run by Weights & Biases: `wandb sweep configs/sweeps/wandb.yaml`, then the
# `wandb agent` command that it prints. Each parameter is a key of fit.
project: pomdp-rl
method: bayes
run_cap: 30
metric: {name: evaluation/return_mean, goal: maximize}
parameters:
  model.learning_rate: {distribution: log_uniform_values, min: 3.0e-4, max: 1.0e-2}
  model.td_lambda: {min: 0.5, max: 0.95}
  model.memory.size: {values: [16, 32, 64]}
command: ["${env}", "${interpreter}", -m, pomdp_rl, fit, --config, arm_tmaze_quick.yaml, "${args}"]
