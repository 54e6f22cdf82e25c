"""The causes that the audit looks for, one subject in each module."""
