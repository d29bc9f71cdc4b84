# Gives the GPU worker this machine's NVIDIA GPUs. Set GPUS in .env to their number.
services:
  gpu-worker:
    image: netbrew-gpu
    build:
      args:
        EXTRAS: "[gpu]"
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
