openapi: 3.1.0
info: {title: Cards, version: 1.0.0}
paths:
  /holds:
    post:
      operationId: hold
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rental]
              properties: {rental: {type: integer}}
      responses:
        '204': {description: The deposit is held.}
        '402': {description: The card is declined.}
