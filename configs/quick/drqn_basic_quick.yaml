# DRQN on Basic, with our settings: minutes on two cores.
extends: simple_dqn_basic_quick.yaml

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 64
  sequence_length: 8
  stored_state: true

data:
  batch_size: 12                   # sequences
