# Patterns that look wrong and are right: rows shared through membership, a number drawn outside
# any transaction, a log written first, a value stored in lower case, a count of tries, a key in an
# upstream's body, and a withdrawn expense that stays listed with its status.
openapi: 3.1.0
info: {title: Teams, version: 1.0.0}
x-skill:
  upstreams:
    mail: {spec: mail.yaml, operations: [send]}
  database:
    schema: schema.sql
    seed: seed.sql
    queries:
      is_member:
        sql: SELECT team FROM members WHERE team = :team AND person = :person
        rows: one
      note:
        sql: INSERT INTO trail (actor, action) VALUES (:actor, :action)
      next_number:
        sql: UPDATE numbers SET latest = latest + 1 WHERE series = 'expense' RETURNING latest
        rows: one
      add_expense:
        sql: >-
          INSERT INTO expenses (number, team, claimant, purpose, payee)
          VALUES (:number, :team, :claimant, :purpose, :payee)
      list_expenses:
        sql: SELECT number, purpose, payee, status FROM expenses WHERE team = :team ORDER BY number
        rows: many
      find_expense:
        sql: >-
          SELECT number, purpose, payee, status, notified FROM expenses
          WHERE number = :number AND team = :team
        rows: one
      decide:
        sql: >-
          UPDATE expenses SET status = :status
          WHERE number = :number AND team = :team AND status IN ('open', :status)
        params: {status: {type: string}}
      count_try:
        sql: UPDATE expenses SET tries = tries + 1 WHERE number = :number
      note_mail:
        sql: UPDATE expenses SET notified = TRUE WHERE number = :number
paths:
  /teams/{team}/expenses:
    parameters:
      - &team {name: team, in: path, required: true, schema: {type: string, pattern: '^[a-z]{1,20}$'}}
    post:
      operationId: claim
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [purpose, payee]
              properties:
                purpose: {type: string, pattern: '^[A-Za-z ]{1,40}$'}
                payee: {type: string, pattern: '^[A-Za-z]{1,10}@example\.com$'}
      responses:
        '201':
          description: The expense's number.
          content:
            application/json:
              schema: {type: object, required: [number], properties: {number: {type: integer}}}
        '404': &missing {description: The caller has no such team or expense.}
    get:
      operationId: listExpenses
      responses:
        '200':
          description: The team's expenses.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        '404': *missing
  /teams/{team}/expenses/{number}:
    parameters: &both
      - *team
      - {name: number, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 99999}}
    delete:
      operationId: withdraw
      responses: &decided
        '204': {description: It is done.}
        '404': *missing
        '409': {description: It has been decided otherwise.}
  /teams/{team}/expenses/{number}/rejection:
    parameters: *both
    post: {operationId: reject, responses: *decided}
  /teams/{team}/expenses/{number}/approval:
    parameters: *both
    post: {operationId: approve, responses: *decided}
