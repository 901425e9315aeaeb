"""`ctx.db`: the SQL queries that `x-skill.database` declares."""
