"""`ctx.upstreams`: the operations of other APIs that `x-skill.upstreams` declares."""
