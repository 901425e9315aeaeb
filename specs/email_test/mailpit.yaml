openapi: 3.1.0
info:
  title: Mailpit
  version: 1.30.1
  description: The part of Mailpit's HTTP API that email_test uses, as the program behaves.
security:
  - {}
  - basic: []
paths:
  /api/v1/search:
    get:
      operationId: search
      summary: List matching messages, newest first
      parameters:
        - name: query
          in: query
          required: true
          description: >-
            Only a search for one address is allowed here. Mailpit matches it as a substring of any
            address or name, the sender's too, so the caller must compare the recipients itself.
          schema: {type: string, pattern: '^addressed:[a-z0-9-]+@[a-z0-9.-]+$'}
        - name: start
          in: query
          required: true
          schema: {type: integer, minimum: 0, x-pii: false}
        - name: limit
          in: query
          required: true
          schema: {type: integer, minimum: 1, x-pii: false}
      responses:
        '200':
          description: One page of the matches.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Page'}
  /api/v1/message/{ID}/raw:
    get:
      operationId: getSource
      summary: Read a message as it was sent
      description: >-
        The parsed form will not do. For HTML-only mail it makes up a text part, in which the label
        of a link looks like a link.
      parameters:
        - name: ID
          in: path
          required: true
          schema: {$ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: The headers and the body.
          content:
            text/plain:
              example: "Subject: Welcome\r\n\r\nhttps://staging.shop.example/verify?token=abc\r\n"
        '404':
          description: There is no such message.
  /api/v1/messages:
    delete:
      operationId: deleteMessages
      summary: Delete a message
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Selection'}
      responses:
        '200':
          description: The message is gone, or was gone already.
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
  schemas:
    Id: {type: string, pattern: '^[A-Za-z0-9-]{1,64}$', x-pii: false}
    Selection:
      type: object
      additionalProperties: false
      required: [IDs]
      properties:
        IDs:
          type: array
          description: >-
            Exactly one. An empty list deletes everyone's mail, and a list of which only some still
            exist leaves Mailpit 1.30.1 unable to answer.
          minItems: 1
          maxItems: 1
          items: {$ref: '#/components/schemas/Id'}
    Page:
      type: object
      additionalProperties: false
      required: [messages_count, messages]
      properties:
        messages_count: {type: integer, minimum: 0, x-pii: false, description: On all pages.}
        messages:
          type: array
          x-pii: true
          items: {$ref: '#/components/schemas/Summary'}
    Summary:
      type: object
      description: Closed, so that skillc drops the other fields, the snippet of the body among them.
      additionalProperties: false
      required: [ID, Created, Subject, Size, To, Cc, Bcc]
      properties:
        ID: {$ref: '#/components/schemas/Id'}
        Created:
          type: string
          format: date-time
          description: >-
            When Mailpit received it, cut to the millisecond. With --use-message-dates it is the
            Date header instead, which the sender chooses.
        Subject: {type: string}
        Size: {type: integer, minimum: 0}
        To: {$ref: '#/components/schemas/Addresses'}
        Cc: {$ref: '#/components/schemas/Addresses'}
        Bcc: {$ref: '#/components/schemas/Addresses'}
    Addresses:
      type: [array, 'null']
      items: {$ref: '#/components/schemas/Address'}
    Address:
      type: object
      additionalProperties: false
      required: [Address]
      properties:
        Address: {type: string}
