"""The functions of the standard that are compositions of table rows, with a module for each chapter."""
