"""The YAML files of DELTA, NASA's tool for learning from satellite images."""
