# No seed and no invariants. Ids are random, cards belong to a user through their board, and the
# list is paged by offset.
openapi: 3.1.0
info: {title: Boards, version: 1.0.0}
x-skill:
  database:
    schema: schema.sql
    columns:
      boards.account: {x-from: user_id}
    queries:
      add_board:
        sql: INSERT INTO boards (id, account, title) VALUES (:id, :account, :title)
      find_board:
        sql: SELECT id, title, card_total FROM boards WHERE id = :id AND account = :account
        rows: one
      count_card:
        sql: >-
          UPDATE boards SET card_total = card_total + :change
          WHERE id = :id AND account = :account AND card_total + :change <= 4
      add_card:
        sql: >-
          INSERT INTO cards (id, board, text, points)
          SELECT :id, id, :text, :points FROM boards WHERE id = :board AND account = :account
        params: {id: {type: string}, text: {type: string}, points: {type: integer}}
      list_cards:
        sql: >-
          SELECT c.id, c.text, c.points, c.votes FROM cards c JOIN boards b ON b.id = c.board
          WHERE b.id = :board AND b.account = :account ORDER BY c.id LIMIT :size OFFSET :skip
        rows: many
      find_card:
        sql: >-
          SELECT c.id, c.text, c.points, c.votes FROM cards c JOIN boards b ON b.id = c.board
          WHERE c.id = :id AND b.id = :board AND b.account = :account
        rows: one
      replace_card:
        sql: >-
          UPDATE cards SET text = :text, points = :points
          WHERE id = :id AND board IN (SELECT id FROM boards WHERE id = :board AND account = :account)
      vote:
        sql: >-
          UPDATE cards SET votes = votes + 1
          WHERE id = :id AND board IN (SELECT id FROM boards WHERE id = :board AND account = :account)
      remove_card:
        sql: >-
          DELETE FROM cards
          WHERE id = :id AND board IN (SELECT id FROM boards WHERE id = :board AND account = :account)
paths:
  /boards:
    post:
      operationId: addBoard
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [title]
              properties: {title: {$ref: '#/components/schemas/Text'}}
      responses:
        '201':
          description: The new board.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
  /boards/{boardId}/cards:
    parameters:
      - &board {name: boardId, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    post:
      operationId: addCard
      requestBody: &content
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Content'}}}
      responses:
        '201': &card
          description: The card.
          content: {application/json: {schema: {$ref: '#/components/schemas/Card'}}}
        '404': &missing {description: There is no such board or card.}
        '409': {description: The board has four cards already.}
    get:
      operationId: listCards
      parameters:
        - {name: pageSize, in: query, schema: {type: integer, minimum: 1, maximum: 20, default: 10}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 0}}
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Card'}}
  /boards/{boardId}/cards/{cardId}:
    parameters: &both
      - *board
      - {name: cardId, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    get:
      operationId: getCard
      responses: {'200': *card, '404': *missing}
    put:
      operationId: replaceCard
      requestBody: *content
      responses: {'200': *card, '404': *missing}
    delete:
      operationId: removeCard
      responses: {'204': {description: The card is gone.}, '404': *missing}
  /boards/{boardId}/cards/{cardId}/votes:
    parameters: *both
    post:
      operationId: vote
      responses: {'204': {description: The vote is counted.}, '404': *missing}
components:
  schemas:
    Id: {type: string, pattern: '^[a-f0-9]{10}$'}
    Text: {type: string, pattern: '^[A-Za-z ]{1,40}$'}
    Content:
      type: object
      additionalProperties: false
      required: [text, points]
      properties:
        text: {$ref: '#/components/schemas/Text'}
        points: {type: integer, minimum: 0, maximum: 100}
    Card:
      type: object
      required: [id, text, points, votes]
      properties:
        id: {type: string}
        text: {type: string}
        points: {type: integer}
        votes: {type: integer}
