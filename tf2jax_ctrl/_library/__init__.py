"""What a program works with: datasets, files and checkpoints."""
