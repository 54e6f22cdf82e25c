"""The passes over one object, and what they must look at before they write or delete."""
