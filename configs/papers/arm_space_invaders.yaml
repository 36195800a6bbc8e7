# ARM on Space Invaders, with the paper's settings.
extends: arm_pong.yaml             # ours: §6.3.1 gives no settings of its own

data:
  env_kwargs:
    game: space_invaders           # ours: §6.3.1 does not name its seven games
