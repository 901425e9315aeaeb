openapi: 3.1.0
info: {title: Mail, version: 1.0.0}
paths:
  /mails:
    post:
      operationId: send
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to, request_id]
              properties: {to: {type: string}, request_id: {type: string}}
      responses:
        '204': {description: 'It is sent, once for each request_id.'}
