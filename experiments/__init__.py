"""One package a paper: its printed tables as data, and the code that computes ours."""
