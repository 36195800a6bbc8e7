# The paper's A2C, with shorter rollouts, so that so few steps give it enough updates.
extends: task.yaml
model:
  class_path: pomdp_rl.algorithms.A2C
  rollout_steps: 8
  gae_lambda: 1.0
  entropy_weight: 0.01
  max_grad_norm: 0.5
  shared_trunk: true
