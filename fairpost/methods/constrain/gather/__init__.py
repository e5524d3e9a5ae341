"""The passes of `constrain` over the rows."""
