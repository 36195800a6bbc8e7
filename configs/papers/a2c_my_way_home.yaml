# A2C on ViZDoom's MyWayHome, with the ARM paper's settings.
extends: a3c_my_way_home.yaml      # §6.3.2, "similar to those described for A3C"

model:
  class_path: pomdp_rl.algorithms.A2C
  gamma: 0.99                      # not in the paper; as for ARM
  learning_rate: 1.0e-4            # §6.3.2
  adam_betas: [0.9, 0.999]         # §6.1.2
  rollout_steps: 40                # §6.1.2, A3C's n, in each of its 16 environments
  gae_lambda: 1.0                  # §6.1.2, n-step returns
  entropy_weight: 0.01             # §6.1.2, β
  max_grad_norm: 0.5               # §6.3.2
  value_weight: 0.5                # ours: the usual value
  shared_trunk: true               # ours: as is usual
  encoder:                         # §6.1.2, ARM's network
    class_path: pomdp_rl.networks.Convolutional
    filters: [32, 32, 32]
    kernels: [8, 4, 3]
    strides: [4, 2, 1]
    paddings: [0, 0, 1]
  memory: null
  hidden_sizes: [1024]

data:
  num_workers: 4                   # ours: here they only step the environments
