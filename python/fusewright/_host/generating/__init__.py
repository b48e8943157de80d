"""The parts of `export` and `generate` that need live PyTorch objects."""
