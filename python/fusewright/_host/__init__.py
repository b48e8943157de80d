"""What the Fusewright program runs in Python: whatever must touch a live PyTorch object."""
