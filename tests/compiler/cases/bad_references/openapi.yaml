# Every unresolved reference is reported at once, each at its own line.
openapi: 3.1.0
info: {title: References, version: 1.0.0}
paths:
  /note:
    get:
      operationId: getNote
      description: Returns the note.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Noet'}
components:
  schemas:
    Note:
      type: object
      properties:
        author: {$ref: 'people.yaml#/Person'}
        license: {$ref: 'https://schemas.example/license.json'}
        secret: {$ref: '../../.env'}
    Chicken: {$ref: '#/components/schemas/Egg'}
    Egg: {$ref: '#/components/schemas/Chicken'}
