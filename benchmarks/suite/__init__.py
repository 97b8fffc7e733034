"""Tasks on which specialists differ, and the default beside each of them at equal CPU time."""
