"""Data sets, the loss, the training loop and evaluation."""
