# Row security, serial ids, the database's clock, an encoded cursor, deleting by a flag, a stock
# that all users share, and a deposit that is pending while an upstream is asked.
openapi: 3.1.0
info: {title: Rentals, version: 1.0.0}
x-skill:
  upstreams:
    cards: {spec: cards.yaml, operations: [hold]}
  database:
    schema: schema.sql
    seed: seed.sql
    row_security: {role: authenticated}
    invariants:
      stock_adds_up:
        description: Each tool is free or rented.
        sql: >-
          SELECT name FROM tools t WHERE owned - free <>
          (SELECT count(*) FROM rentals WHERE tool = t.id AND cancelled_at IS NULL)
    queries:
      list_tools:
        sql: SELECT id, name, free FROM tools ORDER BY id
        rows: many
      change_stock:
        sql: UPDATE tools SET free = free + :change WHERE id = :tool AND free + :change >= 0
      add_rental:
        sql: >-
          INSERT INTO rentals (request_key, tool, site) VALUES (:key, :tool, :site)
          ON CONFLICT DO NOTHING
      find_by_key:
        sql: SELECT id FROM rentals WHERE request_key = :key
        rows: one
      find_rental:
        sql: >-
          SELECT id, tool, site, delivered, deposit, reference, revision FROM rentals
          WHERE id = :id AND cancelled_at IS NULL
        rows: one
      list_rentals:
        sql: >-
          SELECT id, tool, site, delivered, deposit, reference, revision FROM rentals
          WHERE cancelled_at IS NULL AND (site, id) > (:site, :id) ORDER BY site, id LIMIT :size
        params: {site: {type: string}, id: {type: integer}}
        rows: many
      change_rental:
        sql: >-
          UPDATE rentals SET site = :site, delivered = :delivered, revision = revision + 1
          WHERE id = :id AND revision = :revision AND cancelled_at IS NULL
      note_deposit:
        sql: UPDATE rentals SET deposit = 'held' WHERE id = :id AND deposit = 'pending'
      cancel:
        sql: >-
          UPDATE rentals SET cancelled_at = now() WHERE id = :id AND cancelled_at IS NULL
          RETURNING tool
        rows: one
paths:
  /tools:
    get:
      operationId: listTools
      x-effects: [list_tools]
      responses:
        '200':
          description: The tools, which are the same for everyone.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
  /rentals:
    post:
      operationId: rent
      x-effects: [add_rental, change_stock, find_by_key, find_rental, cards.hold, note_deposit, cancel]
      parameters:
        - {name: Idempotency-Key, in: header, required: true, schema: {type: string, pattern: '^[a-z0-9-]{1,40}$'}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [tool, site]
              properties:
                tool: {$ref: '#/components/schemas/Id'}
                site: {$ref: '#/components/schemas/Site'}
      responses:
        '201': &rental
          description: The rental.
          content: {application/json: {schema: {$ref: '#/components/schemas/Rental'}}}
        '402': {description: 'The card is declined, or the rental is cancelled.'}
        '409': {description: No such tool is free.}
    get:
      operationId: listRentals
      x-effects: [list_rentals]
      parameters:
        - {name: max_results, in: query, schema: {type: integer, minimum: 1, maximum: 30, default: 10}}
        - {name: page_token, in: query, schema: {type: string, pattern: '^[0-9]{1,9}-[a-z]{1,20}$'}}
      responses:
        '200':
          description: One page, by site.
          content:
            application/json:
              schema:
                type: object
                required: [rentals]
                properties:
                  rentals: {type: array, items: {$ref: '#/components/schemas/Rental'}}
                  next_page_token: {type: string}
  /rentals/{id}:
    parameters: &id
      - {name: id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    get:
      operationId: getRental
      x-effects: [find_rental]
      responses: {'200': *rental, '404': &missing {description: There is no such rental.}}
    patch:
      operationId: changeRental
      x-effects: [find_rental, change_rental]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                site: {$ref: '#/components/schemas/Site'}
                delivered: {type: boolean}
      responses:
        '204': {description: It is changed.}
        '404': *missing
        '409': {description: Another call has changed it meanwhile.}
    delete:
      operationId: cancelRental
      x-effects: [cancel, change_stock]
      responses: {'204': {description: It is cancelled.}, '404': *missing}
  /rentals/{id}/deposit:
    parameters: *id
    post:
      operationId: retryDeposit
      x-effects: [find_rental, cards.hold, note_deposit, cancel, change_stock]
      responses: {'200': *rental, '402': {description: The card is declined.}, '404': *missing}
components:
  schemas:
    Id: {type: integer, minimum: 1, maximum: 1000000}
    Site: {type: string, pattern: '^[a-z]{1,20}$'}
    Rental:
      type: object
      required: [id, tool, site, delivered, deposit, reference, revision]
      properties:
        id: {type: integer}
        tool: {type: integer}
        site: {type: string}
        delivered: {type: boolean}
        deposit: {type: string, enum: [pending, held]}
        reference: {type: string}
        revision: {type: integer}
