"""`ctx.llm`: the calls of a language model that `x-skill.llm` declares."""
