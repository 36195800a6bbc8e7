# A2C with an LSTM on ViZDoom's MyWayHome, with the ARM paper's settings.
extends: a2c_my_way_home.yaml

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 1024                     # §6.3.2
  hidden_sizes: []                 # §6.3.2, the LSTM takes the dense layer's place
  sequence_length: null            # ours: gradients reach back over the whole rollout
