"""What a team asks before launch: `plan`, `loadtest` and `experiment`, as users call them."""
