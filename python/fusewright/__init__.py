"""Fusewright makes PyTorch models fast on your own hardware, and proves it."""
