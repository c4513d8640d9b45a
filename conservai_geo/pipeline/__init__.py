"""From a study to a result: the plan, the steps, and what each step is given."""
