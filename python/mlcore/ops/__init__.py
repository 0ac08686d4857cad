"""The ops: for each, a shape rule, a gradient rule and the name of its kernel."""
