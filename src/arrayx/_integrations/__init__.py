"""What other libraries are told about arrayx, once they are imported."""
