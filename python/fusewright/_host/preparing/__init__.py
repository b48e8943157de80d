"""What `fusewright prepare` needs of a live model."""
