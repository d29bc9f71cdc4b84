# A small classifier for Fashion-MNIST and the like:
#   netbrew train train.tar.gz --test test.tar.gz --solver examples/delta/classifier.yaml
train:
  network:
    params:
      filters: 16
    layers:
      - Input:
          shape: [28, 28, num_bands]
      - Conv2D: &convolution
          filters: filters
          kernel_size: 3
          padding: same
          activation: relu
          kernel_initializer: he_normal
      - MaxPooling2D:
      - Conv2D:
          <<: *convolution
          filters: 32
      - MaxPooling2D:
      - Flatten:
      - Dense:
          units: 128
          activation: relu
      - Dropout:
          rate: 0.2
      - Dense:
          units: num_classes
          activation: softmax
  loss: sparse_categorical_crossentropy
  batch_size: 64
  epochs: 2
  optimizer:
    Adam:
      learning_rate:
        ExponentialDecay:
          initial_learning_rate: 3e-3
          decay_steps: 1000
          decay_rate: 0.3
