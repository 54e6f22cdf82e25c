"""The deployment files, and the programs that derive some of them from the code."""
