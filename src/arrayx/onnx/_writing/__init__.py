"""Export. A traced graph becomes a list of operators for fixed lengths, and the lists for several become one."""
