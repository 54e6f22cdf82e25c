"""What is particular to TidbCluster."""
