"""The fits, one package each, and the few modules that several of them use."""
