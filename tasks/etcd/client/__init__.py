"""Talks to etcd: gRPC for its API, and HTTP for its version and metrics."""
