"""From a procedure to machine instructions: numbers, elements, branches and loops."""
