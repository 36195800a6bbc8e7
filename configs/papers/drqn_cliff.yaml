# DRQN on Cliff Walking, with the paper's settings.
extends: dqn_cliff.yaml

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 256                      # §4.1
  sequence_length: 4               # §4.1, from a zero state
  restart_for_targets: true        # not in the paper; the code's

data:
  frame_stack: 1                   # §4.1
  batch_size: 8                    # Table 3, in sequences
