# The timestamp paper's comparison: each fine-tuned encoder under each temporal model. For a GPU:
#   sparsesurg experiments spatial.yaml --profile paper --study STUDY --out runs/spatial
timestamps:
  resnet_mstcn: &resnet
    cnn: timm/resnet50.a1_in1k
    cnn_size: 224
    cnn_rate: 0.0000005  # as printed
    cnn_one_cycle: false
    cnn_focus: 0
  inception_mstcn: {}
  xception_mstcn: &xception {cnn: legacy_xception.tf_in1k}
  inception_sahc: &sahc {temporal: sahc, learning_rate: 0.00005, smoothing: 1}
  resnet_sahc: {<<: [*resnet, *sahc]}
  xception_sahc: {<<: [*xception, *sahc]}
