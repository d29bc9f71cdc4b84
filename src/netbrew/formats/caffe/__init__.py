"""Caffe's files: nets, solvers and weights."""
