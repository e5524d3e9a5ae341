"""What `postshift` reads: the two files, and the answers of a program that is the oracle."""
