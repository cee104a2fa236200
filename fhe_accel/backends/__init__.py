"""The backends: reference, native and RTL, and the lockstep check over any of them."""
