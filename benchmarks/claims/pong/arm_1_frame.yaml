extends: arm_4_frames.yaml
data: {frame_stack: 1}
