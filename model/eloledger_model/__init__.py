"""The maths: scores, rules and selection. Nothing here reads a file or a clock."""
