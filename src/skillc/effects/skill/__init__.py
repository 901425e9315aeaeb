"""`ctx.skills`: the operations of other skills that `x-skill.skills` declares."""
