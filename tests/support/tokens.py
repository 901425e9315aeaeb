from skillc.core.wire.problems import Problem


async def is_refused(verifier, token):
    try:
        await verifier.verify(token)
    except Problem as problem:
        assert problem.code == "unauthenticated"
        return True
    return False
