seed_everything: 0
model:
  class_path: pomdp_rl.algorithms.ARM
  gamma: 0.99
  learning_rate: 0.001
  adam_betas:
  - 0.9
  - 0.999
  n_step: 5
  tau: 0.01
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters:
    - 2
    kernels:
    - 4
    strides:
    - 4
    paddings:
    - 0
  hidden_sizes:
  - 4
  memory: null
  cache_steps: null
  importance_clip: 1.0
  td_lambda: 0.8
  shared_trunk: true
  advantage_head: true
  centre_pixels: true
  loss: squared
  learning_rate_decay_fraction: 0.5
  epsilon_start: 0.05
  epsilon_end: 0.0
  epsilon_steps: 600000
data:
  env: pomdp_rl/Curriculum-v0
  env_kwargs:
    size: 8
    movement: grid
  num_envs: 4
  frame_stack: 2
  frame_padding: repeat
  action_history: 8
  reward_scale: 1.0
  batch_size: 128
  steps_per_round: 64
  updates_per_round: 4
  first_round_updates: null
  seed: null
  greyscale: false
  total_episodes: null
total_steps: 128
run_dir: null
curriculum:
  class_path: pomdp_rl.callbacks.Curriculum
  levels:
  - level: 1
  - level: 2
  - level: 3
  - level: 4
  - level: 5
  steps_per_level: null
  mastery: 0.95
  mastery_episodes: 100
  review: 0.5
evaluation:
  every_steps: 368640
  episodes: 1
  max_episode_steps: 5
  videos: false
measurements:
  window_episodes: null
  histogram_steps: null
  milestones: []
  milestone_repeats: 3
  milestone_episodes: 100
wandb:
  project: null
  entity: null
  name: null
  group: null
  mode: disabled
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  fast_dev_run: false
  max_epochs: -1
  max_steps: -1
  overfit_batches: 0.0
  check_val_every_n_epoch: 1
  enable_checkpointing: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  inference_mode: true
  use_distributed_sampler: true
  detect_anomaly: false
  barebones: false
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  enable_autolog_hparams: true
