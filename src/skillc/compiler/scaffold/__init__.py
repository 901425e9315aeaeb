"""`skillc init` and `skillc new`: the first files of a project and of a skill."""
