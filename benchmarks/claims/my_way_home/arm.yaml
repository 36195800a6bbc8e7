extends: arm_my_way_home_quick.yaml
evaluation: {videos: false}
checkpoint: {replay: false}
