extends: arm_my_way_home_quick.yaml
model: {exploration_bonus: false}  # its rivals have none
evaluation: {videos: false}
checkpoint: {replay: false}
