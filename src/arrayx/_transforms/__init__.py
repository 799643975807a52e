"""The levels that differentiate and batch, and the public transforms over them."""
