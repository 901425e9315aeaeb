"""The generated router in an app of one's own. Run from the generated project."""

from fastapi import FastAPI
from generated.invoice.routes import create_router
from skills.invoice import handlers

app = FastAPI()
app.include_router(create_router(handlers, identify=lambda _: ("bench", ["invoice"])))
