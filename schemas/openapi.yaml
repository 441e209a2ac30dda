openapi: 3.1.0
info:
  title: doomstop
  version: "1"
  description: For runtimes without access to Kafka. Any instance can serve any session.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:8787
security:
  - token: []
  - {}
paths:
  /v1/events:
    post:
      operationId: postEvents
      summary: Publish events, and get the commands that apply to their sessions.
      parameters:
        - name: wait_ms
          in: query
          description: How long to wait for the answers to events that have await.
          schema: {type: integer, minimum: 0, maximum: 30000, default: 250}
      requestBody:
        required: true
        description: At most 8 MiB and 10,000 events.
        content:
          application/json:
            schema:
              oneOf:
                - $ref: event.schema.json
                - {type: array, items: {$ref: event.schema.json}}
          application/jsonl:
            schema: {type: string, description: One event on each line.}
      responses:
        "200": {$ref: "#/components/responses/Reply", description: Kafka has acknowledged every event.}
        "400": {$ref: "#/components/responses/Reply", description: Some events are invalid. The others were accepted.}
        "401": {$ref: "#/components/responses/Refusal", description: The token is missing or unknown.}
        "403": {$ref: "#/components/responses/Reply", description: "An event names another tenant, or the origin or host is refused."}
        "408": {$ref: "#/components/responses/Refusal", description: The body did not arrive whole.}
        "413": {$ref: "#/components/responses/Refusal", description: The request is too large. Nothing was accepted.}
        "415": {$ref: "#/components/responses/Refusal", description: The body is compressed.}
        "503":
          description: Kafka did not acknowledge the events in unsent. Send them again with the same ids.
          headers:
            Retry-After: {schema: {type: integer}}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Reply"}
  /v1/commands:
    get:
      operationId: streamCommands
      summary: Follow a tenant's commands as server-sent events.
      parameters:
        - {name: tenant, in: query, schema: {type: string}, description: "Default: the token's. An operator may give *."}
        - {name: session_id, in: query, schema: {type: string}, description: "Only this session, and keys and tenants."}
        - {name: answers, in: query, schema: {type: string}, description: Send allow only for event ids with this prefix.}
        - {name: cursor, in: query, schema: {type: integer, minimum: 0}, description: "The id to resume after, or 0 for all that is kept."}
        - {name: Last-Event-ID, in: header, schema: {type: integer, minimum: 0}, description: Replaces cursor.}
      responses:
        "200":
          description: >-
            Events named command hold a Command. ready says that all so far has been sent, and repeats every 10 s.
            reset says that the cursor is void, and that what is in force follows.
            Without a cursor, the stream begins with what is in force.
          content:
            text/event-stream:
              schema: {type: string}
        "400": {$ref: "#/components/responses/Refusal", description: The cursor is malformed.}
        "401": {$ref: "#/components/responses/Refusal", description: The token is missing or unknown.}
        "403": {$ref: "#/components/responses/Refusal", description: The token is another tenant's.}
        "503": {$ref: "#/components/responses/Refusal", description: Kafka cannot be read.}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "From `doomstop token`. A server without tokens serves loopback only."}
  responses:
    Reply:
      description: What became of the events.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Reply"}
    Refusal:
      description: The request was refused whole.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Command:
      $ref: "control.schema.json#/$defs/command"
      properties:
        offset: {type: integer, description: Its place in the control topic.}
    Reply:
      type: object
      properties:
        error: {type: string}
        accepted: {type: integer}
        rejected:
          type: array
          items: {type: object, required: [index, error], properties: {index: {type: integer}, error: {type: string}}}
        unsent: {type: array, items: {type: integer}, description: Indexes.}
        unanswered: {type: array, items: {type: string}, description: Ids of awaited events that got no answer in time.}
        commands:
          type: array
          items: {$ref: "#/components/schemas/Command"}
          description: The answers to awaited events, and what is in force for the events' sessions, keys and tenants.
