"""email_test behind a sandboxed gateway, with real Mailpit."""

from contextlib import contextmanager
from email.message import EmailMessage

from support.gateways import Site, bearer, supabase_site
from support.mailpit import running_mailpit
from support.projects import Workspace
from support.registries import sql

RUNS = "/skills/email_test/runs"
HOST = "staging.shop.example"
SUBJECT = "Confirm your email address"
TOKEN = "tok5d41402abc4b2a76b9719d91"
"""Stands in every test message, and may be seen only by the orchestrator."""
LINK = f"https://{HOST}/verify?token={TOKEN}"


class Run:
    def __init__(self, lab, contract):
        self.lab, self.contract = lab, contract
        self.id, self.recipient = contract["run_id"], contract["recipient"]
        self.path = f"{RUNS}/{self.id}"

    def mail(self, body=LINK, subtype="plain", cte=None, **headers):
        """The right message, but for what is given. A header of None is left out."""
        usual = {"From": "shop@shop.example", "To": self.recipient, "Subject": SUBJECT}
        message = EmailMessage()
        for name, value in (usual | {"X_Run_Id": self.id} | headers).items():
            if value is not None:
                message[name.replace("_", "-")] = value
        message.set_content(body, subtype, cte=cte)
        return message

    def send(self, *arguments, **changes):
        self.lab.mailpit.send(self.mail(*arguments, **changes))

    def observe(self, wait=0):
        return self.lab.ask("POST", f"{self.path}/observations", {"wait_seconds": wait})

    def decide(self, decision, expect=201, **more):
        return self.lab.ask("POST", f"{self.path}/decisions", {"decision": decision} | more, expect)

    def read(self, expect=200):
        return self.lab.ask("GET", self.path, expect=expect)

    def retire(self):
        return self.lab.ask("DELETE", self.path)

    def link(self):
        return self.lab.client.get(f"{self.path}/link", headers=bearer(self.lab.orchestrator_key))


class Lab:
    def __init__(self, site, client, mailpit, data_url):
        self.site, self.client, self.mailpit, self.data_url = site, client, mailpit, data_url
        self.orchestrator_key = site.key("email_test", "email_test:link")

    def ask(self, method, path, body=None, expect=200):
        """As an agent, which must never see the token."""
        response = self.client.request(method, path, json=body)
        assert response.status_code == expect, (response.text, self.site.record(response))
        assert TOKEN not in f"{response.text} {response.headers}"
        return response.json()

    def run(self, **changes):
        new = {"event": "signup", "expected_subject": SUBJECT, "link_host": HOST}
        new |= {"link_path_prefix": "/verify"} | changes
        given = {name: value for name, value in new.items() if value is not None}
        return Run(self, self.ask("POST", RUNS, given, 201))

    def sql(self, statement):
        return sql(self.data_url, statement)

    def everything_kept(self):
        """The skill's tables, the log and the gateway's console, as text."""
        tables = ("runs", "observations", "receipts", "mailboxes")
        rows = [self.sql(f"SELECT * FROM email_{table}") for table in tables]
        calls = sql(self.site.url, "SELECT * FROM skillc_calls")
        assert rows[0]
        assert calls
        return f"{rows} {calls} {self.client.console.read_text()}"


@contextmanager
def email_lab(root, postgres=None):
    """The skill gets into the project as it does into a user's."""
    workspace = Workspace(root / "project", "strict = true")
    workspace.run("new", "email_test", "--example", "email_test")
    if postgres:
        site = supabase_site(workspace, postgres)
        data_url = site.env["SKILL_EMAIL_TEST__DATABASE_URL"] = postgres.create_database()
        sql(data_url, workspace.read("specs/email_test/schema.sql"))
    else:
        site = Site(workspace)
        data_url = f"sqlite:///{workspace.root}-run/.skillc/data/email_test.sqlite3"
    site.deploy("email_test")
    with running_mailpit(root) as mailpit:
        site.env["SKILL_EMAIL_TEST__MAILPIT__URL"] = mailpit.url
        with site.gateway(site.key("email_test")) as client:
            lab = Lab(site, client, mailpit, data_url)
            yield lab
            assert TOKEN not in lab.everything_kept()
