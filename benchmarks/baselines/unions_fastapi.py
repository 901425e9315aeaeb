"""An invoice whose lines are a tagged union, by hand."""

from typing import Annotated, Literal

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, Field


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Goods(Closed):
    kind: Literal["goods"]
    article: str = Field(pattern=r"^[A-Z]-[0-9]{4}$")
    quantity: int = Field(ge=1, le=10_000)
    amount: float = Field(ge=0)


class Work(Closed):
    kind: Literal["work"]
    task: str = Field(min_length=1, max_length=200)
    hours: float = Field(gt=0, multiple_of=0.25)
    amount: float = Field(ge=0)


class Discount(Closed):
    kind: Literal["discount"]
    reason: str | None = Field(None, max_length=200)
    amount: float = Field(le=0)


Line = Annotated[Goods | Work | Discount, Field(discriminator="kind")]


class NewInvoice(Closed):
    lines: list[Line] = Field(min_length=1, max_length=1000)


class Invoice(Closed):
    total: float


app = FastAPI()


@app.post("/invoices", status_code=201)
async def create_invoice(new: NewInvoice) -> Invoice:
    return Invoice(total=sum(line.amount for line in new.lines))
