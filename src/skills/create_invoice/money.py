"""Exact amounts. All arithmetic is on integer cents."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

from generated.create_invoice import models


def cents(amount: Decimal) -> int:
    return int(amount.scaleb(2))


def euros(amount: int) -> Decimal:
    return Decimal(amount).scaleb(-2)


def vat_shares(lines: Iterable[models.Line]) -> list[models.VatShare]:
    """VAT is rounded half up, once for each rate and not for each line."""
    nets: Counter[models.VatRate] = Counter()
    for line in lines:
        nets[line.vat_rate] += line.quantity * cents(line.unit_price)
    return [
        models.VatShare(vat_rate=rate, net=euros(net), vat=euros((net * rate + 50) // 100))
        for rate, net in sorted(nets.items(), reverse=True)
    ]
