# A small U-Net that labels pixels, in images of any size with any number of bands:
#   python examples/segmentation/draw.py shapes
#   netbrew train shapes --solver examples/delta/unet.yaml
train:
  network:
    layers:
      - Input:
          shape: [~, ~, num_bands]
      - Conv2D: &convolution
          filters: 8
          kernel_size: 3
          padding: same
          activation: relu
          kernel_initializer: he_normal
      - Conv2D: {<<: *convolution, name: fine}
      - MaxPooling2D:
      - Conv2D: {<<: *convolution, filters: 16, name: middle}
      - MaxPooling2D:
      - Conv2D: {<<: *convolution, filters: 32}
      - UpSampling2D: {name: up_to_middle}
      - Concatenate: {inputs: [middle, up_to_middle]}
      - Conv2D: {<<: *convolution, filters: 16}
      - UpSampling2D: {name: up_to_fine}
      - Concatenate: {inputs: [fine, up_to_fine]}
      - Conv2D: *convolution
      - Conv2D: {filters: num_classes, kernel_size: 1}
      - Softmax:
  loss: sparse_categorical_crossentropy
  metrics:
    - MeanIoU
  batch_size: 8
  epochs: 15
  optimizer:
    Adam:
      learning_rate: 5e-3
  callbacks:
    - ExponentialLRScheduler: {start_epoch: 8, multiplier: 0.7}
  augmentations:
    - random_flip_left_right
    - random_flip_up_down
  validation:
    steps: 16
