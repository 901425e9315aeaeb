"""A small application to test: it mails each new account a link over SMTP, and keeps all in memory.

python examples/email_test/signup_app.py --port 8200 --smtp-port 1025
"""

import argparse
import secrets
import smtplib
from email.message import EmailMessage
from typing import Annotated
from uuid import UUID

import uvicorn
from fastapi import Body, FastAPI, Header, HTTPException

SUBJECT = "Confirm your email address"

Address = Annotated[str, Body(embed=True, max_length=254, pattern=r"^[\w.+-]+@[\w.-]+$")]


def confirmation(address: str, link: str, run_id: UUID | None) -> EmailMessage:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@shop.example", address, SUBJECT
    if run_id:
        message["X-Run-Id"] = str(run_id)  # The skill needs only this header.
    message.set_content(f"Welcome! Confirm your address at {link}.")
    message.add_alternative(f'<p>Welcome! <a href="{link}">Confirm your address</a>.</p>', "html")
    return message


def create_app(base_url: str, smtp_port: int) -> FastAPI:
    app = FastAPI(title="Sign-up", openapi_url=None)
    verified: dict[str, bool] = {}
    waiting: dict[str, str] = {}

    @app.post("/signup", status_code=202)
    def sign_up(email: Address, x_run_id: Annotated[UUID | None, Header()] = None) -> None:
        token = secrets.token_urlsafe()
        waiting[token] = email
        try:
            with smtplib.SMTP("127.0.0.1", smtp_port, "localhost", timeout=30) as smtp:
                smtp.send_message(confirmation(email, f"{base_url}/verify?token={token}", x_run_id))
        except OSError:
            del waiting[token]
            raise HTTPException(503, "the mail could not be sent") from None
        verified.setdefault(email, False)

    @app.get("/verify")
    def verify(token: str) -> dict[str, str]:
        email = waiting.pop(token, None)
        if email is None:
            raise HTTPException(404, "the link is wrong, or has been used")
        verified[email] = True
        return {"verified": email}

    @app.get("/accounts/{email}")
    def account(email: str) -> dict[str, bool]:
        if email not in verified:
            raise HTTPException(404, "there is no such account")
        return {"verified": verified[email]}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A sign-up service that forgets all on exit.")
    parser.add_argument("--port", type=int, default=8200)
    parser.add_argument("--smtp-port", type=int, default=1025)
    options = parser.parse_args()
    app = create_app(f"http://127.0.0.1:{options.port}", options.smtp_port)
    uvicorn.run(app, host="127.0.0.1", port=options.port, log_level="warning")
