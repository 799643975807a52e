"""What stands between a wrapper and its backend: the levels, subclasses' hooks and the modes."""
