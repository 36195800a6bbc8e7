extends: arm_pong_quick.yaml
evaluation: {videos: false}
checkpoint: {replay: false}
