"""The built-in objectives. Each is the negative of its usual form, or measured from its optimum."""
