# A plain value cannot hold a colon and a space.
openapi: 3.1.0
info: {title: Broken, version: 1.0.0}
paths:
  /notes:
    get:
      description: Lists notes: the newest first.
