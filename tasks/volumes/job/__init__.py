"""The steps of a job: the checks, the queue, and the changes to claims."""
