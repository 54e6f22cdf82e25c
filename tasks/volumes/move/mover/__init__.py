"""The program that runs in a mover pod. It imports little, since a replica waits for it."""
