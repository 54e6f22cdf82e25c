"""Celery itself: its configuration, our tasks, sending, consuming and Flower."""
