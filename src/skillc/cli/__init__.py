"""Arguments and printing only. Commands import what they run when they run."""
