# TRPO on ViZDoom's MyWayHome, with the ARM paper's settings.
extends: arm_my_way_home.yaml      # its task, inputs and length (§6.1.2)

model:
  class_path: pomdp_rl.algorithms.TRPO
  gamma: 0.99                      # not in the paper; as for ARM
  rollout_steps: 625               # §6.1.2, a "sampling batch size" of 12,500 over 20 environments
  max_kl: 0.01                     # §6.1.2, δ
  cg_iterations: 10                # §6.1.2
  cg_damping: 0.1                  # §6.1.2, λ
  line_search_steps: 10            # ours
  gae_lambda: 0.95                 # ours
  normalise_advantages: true       # ours
  entropy_weight: 0.0              # ours
  learning_rate: 1.0e-4            # ours, for the value network: §6.1.2 leaves TRPO out of Adam's
  value_epochs: 5                  # ours
  max_grad_norm: null              # ours
  shared_trunk: false
  encoder:                         # §6.1.2, ARM's network
    class_path: pomdp_rl.networks.Convolutional
    filters: [32, 32, 32]
    kernels: [8, 4, 3]
    strides: [4, 2, 1]
    paddings: [0, 0, 1]
  memory: null
  hidden_sizes: [1024]

data:
  batch_size: 128                  # ours, for the value network
  updates_per_round: null          # a round only sets how often metrics are written
  first_round_updates: null
