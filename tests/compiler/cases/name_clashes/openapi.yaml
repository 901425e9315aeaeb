# Keywords, pydantic's own names, and names that differ only in style.
openapi: 3.1.0
info: {title: Names, version: 1.0.0}
paths:
  /field:
    get:
      operationId: getField
      description: Returns the field.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Field'}
components:
  schemas:
    Field:
      type: object
      properties:
        class: {type: string}
        json: {type: string}
        2fa: {type: boolean}
        größe: {type: integer}
        userId: {type: integer}
        user_id: {type: string}
