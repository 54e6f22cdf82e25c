"""Keeps tenant clusters' Ingresses and their copies on the host cluster consistent."""
