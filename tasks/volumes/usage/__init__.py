"""Grows volumes before they fill, from the kubelets' statistics."""
