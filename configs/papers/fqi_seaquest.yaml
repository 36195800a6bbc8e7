# Double fitted Q-iteration on Seaquest, with the ARM paper's settings.
extends: fqi_pong.yaml             # ours: §6.3.1 gives no settings of its own

data:
  env_kwargs:
    game: seaquest                 # ours: §6.3.1 does not name its seven games
