"""What the review and the data map say about calls of other skills."""

from collections.abc import Iterator
from dataclasses import replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact
from skillc.compiler.diff.effects import KindReview
from skillc.compiler.diff.operations import paired
from skillc.compiler.diff.permissions import for_review
from skillc.compiler.diff.personal_fields import Recipient
from skillc.core.contract.effects import Effect
from skillc.core.contract.model import Contract
from skillc.effects.upstream.compiler.review import api_recipient, call_text


class SkillReview(KindReview):
    def changes(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        """Compares only the lists. The other skill's own diff has the changes to its messages."""
        earlier = old.skills if old else {}
        for name in {**earlier, **new.skills}:
            place, steps = f"skill {name}", ("skills", name)
            for before, after in paired(earlier.get(name), new.skills.get(name)):
                if before and not after:
                    what = f"may no longer call {call_text(before)}"
                    yield replace(
                        for_review(rules.UPSTREAM, place, what, *steps), impact=Impact.SAFE
                    )
                elif after and (not before or after.writes > before.writes):
                    what = f"may now call {call_text(after)}"
                    yield for_review(rules.UPSTREAM, place, what, *steps)

    def recipient(self, effect: Effect) -> Recipient:
        return api_recipient(effect, servers=[])


REVIEW = SkillReview()
