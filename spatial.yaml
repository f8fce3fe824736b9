# The timestamp paper's comparison: each fine-tuned encoder under each temporal model. For a GPU:
#   sparsesurg experiments spatial.yaml --profile paper --study STUDY --out runs/spatial
timestamps:
  xception_sahc: {}
  inception_sahc: &inception {cnn: timm/inception_v3.tv_in1k}
  resnet_sahc: &resnet
    cnn: timm/resnet50.a1_in1k
    cnn_size: 224
    cnn_rate: 0.0000005  # as printed
    cnn_one_cycle: false
    cnn_focus: 0
  xception_mstcn: &mstcn {temporal: mstcn, learning_rate: 0.001, smoothing: 0.015}
  inception_mstcn: {<<: [*inception, *mstcn]}
  resnet_mstcn: {<<: [*resnet, *mstcn]}

claims:
  Timestamp supervision:
    Xception beats Inception-v3:
      <<: &xception {metric: f1, first: timestamps/xception_sahc/phase/paper}
      second: timestamps/inception_sahc/phase/paper
      reported: 0.60 against 0.54
    Xception beats ResNet-50:
      <<: *xception
      second: timestamps/resnet_sahc/phase/paper
      reported: 0.60 against 0.54
    SAHC beats MS-TCN:
      <<: *xception
      second: timestamps/xception_mstcn/phase/paper
      reported: 0.60 against 0.39
