"""The fields of Kubernetes objects that routing depends on, as plain values."""
