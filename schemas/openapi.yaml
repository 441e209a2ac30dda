openapi: 3.1.0
info:
  title: doomstop
  version: "1"
  description: >-
    Events in and commands out for runtimes without access to Kafka, and the questions and actions of operators.
    Any instance can serve any session. A tenant's key sees only its own, and one with a key id only that key's.
    Actions need the key of an operator, or of the tenant's admin.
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
        description: At most 8 MiB and 10,000 events. It may be gzipped.
        content:
          application/json:
            schema:
              anyOf:
                - $ref: event.schema.json
                - {type: array, items: {$ref: event.schema.json}}
          application/jsonl:
            schema: {type: string, description: One event on each line.}
      responses:
        "200": {$ref: "#/components/responses/Reply", description: Kafka has acknowledged every event.}
        "400": {$ref: "#/components/responses/Reply", description: Some events are invalid. The others were accepted.}
        "401": {$ref: "#/components/responses/Refusal", description: "The key is missing, unknown, revoked or expired."}
        "403": {$ref: "#/components/responses/Reply", description: "An event names another tenant, or the origin or host is refused."}
        "408": {$ref: "#/components/responses/Refusal", description: The body did not arrive whole.}
        "413": {$ref: "#/components/responses/Refusal", description: The request is too large. Nothing was accepted.}
        "415": {$ref: "#/components/responses/Refusal", description: "The body is compressed, but not with gzip."}
        "429": {$ref: "#/components/responses/TooMany"}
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
  /v1/traces:
    post:
      operationId: postTraces
      summary: Publish OpenTelemetry traces, as OTLP over HTTP.
      requestBody:
        required: true
        description: An ExportTraceServiceRequest of at most 64 MiB, which may be gzipped.
        content:
          application/x-protobuf:
            schema: {type: string, format: binary}
          application/json:
            schema: {type: object}
      responses:
        "200": {$ref: "#/components/responses/OTLP", description: An ExportTraceServiceResponse. partialSuccess counts the spans that were refused.}
        "400": {$ref: "#/components/responses/OTLP", description: The body cannot be read.}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/OTLP", description: "A span names another tenant, or the origin or host is refused."}
        "408": {$ref: "#/components/responses/Refusal", description: The body did not arrive whole.}
        "413": {$ref: "#/components/responses/OTLP", description: The request is too large.}
        "415": {$ref: "#/components/responses/Refusal", description: The type or the compression is another.}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/OTLP", description: Kafka did not acknowledge the spans. Send them again.}
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List live sessions.
      parameters:
        - {name: state, in: query, schema: {type: string}, description: "States with commas between, or all. Default: every session that is held or was ever caught."}
        - {name: q, in: query, schema: {type: string}, description: "A whole id, or part of the id, tenant, key, tool or rule of a listed session."}
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
        - $ref: "#/components/parameters/Model"
        - {name: tool, in: query, schema: {type: string}, description: Only sessions that were caught looping on this tool.}
        - {name: shadow, in: query, schema: {type: boolean}, description: Only sessions whose latest catch would have been a block or a stop.}
        - {name: sort, in: query, schema: {enum: [recent, cost], default: recent}, description: "The latest caught or resumed first, or the costliest."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: cursor, in: query, schema: {type: string}, description: The next_cursor of the page before.}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SessionPage"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/sessions/{id}:
    get:
      operationId: getSession
      summary: Get any live session.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: The session, with all its events so far.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Session"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/sessions/{id}/stop:
    post:
      operationId: stopSession
      summary: Stop a session until it is resumed. With a tenant, it need not have begun.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [why]
              properties:
                tenant: {type: string, description: "Default: the one that has such a session."}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The session afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Session"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/sessions/{id}/resume:
    post:
      operationId: resumeSession
      summary: Lift the named stops of a session, or else all, and begin the counts behind them again.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [why]
              properties:
                tenant: {type: string, description: "Default: the one that has such a session."}
                why: {$ref: "#/components/schemas/Why"}
                add_usd: {type: number, minimum: 0, maximum: 1000000, description: Raises its cost cap.}
                stops: {$ref: "#/components/schemas/StopIDs"}
      responses:
        "200":
          description: The session afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Session"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/tools/{tool}/resume:
    post:
      operationId: resumeTool
      summary: Lift the stops for looping on a tool, and no others.
      parameters:
        - {name: tool, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [why]
              properties:
                tenant: {type: string, description: "Default: every tenant."}
                key_id: {type: string}
                since: {$ref: "#/components/schemas/Moment"}
                dry_run: {type: boolean, description: "List the sessions, and resume none."}
                why: {$ref: "#/components/schemas/Why"}
                stops: {$ref: "#/components/schemas/StopIDs"}
      responses:
        "200":
          description: The sessions that were picked.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Resumed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/tools/{tool}/pause:
    post:
      operationId: pauseTool
      summary: Block every call of a tool, until it is unpaused.
      parameters:
        - {name: tool, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PauseRequest"}
      responses:
        "200":
          description: The pauses afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pauses"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/tools/{tool}/unpause:
    post:
      operationId: unpauseTool
      summary: End a tool's pauses, automatic ones too, and lift the stops that were only for it.
      parameters:
        - {name: tool, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PauseRequest"}
      responses:
        "200":
          description: The pauses afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pauses"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409":
          description: The tool is paused for every tenant, and the request is for one.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/pauses:
    get:
      operationId: listPauses
      summary: List the tools that are paused, or would be but for shadow mode.
      parameters:
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: By tool, and then by tenant.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pauses"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/sessions/{id}/verdict:
    post:
      operationId: judgeSession
      summary: Say whether a block or a stop was for a loop. A false alarm's stops are lifted, and a change of policy is proposed.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [loop, why]
              properties:
                loop: {type: boolean}
                tenant: {type: string, description: "Default: the one that has such a session."}
                rule: {type: string, description: "The alarm's. Default: that of a stop in force, or else of the latest block or stop."}
                tool: {type: string, description: "The alarm's, likewise."}
                stops: {$ref: "#/components/schemas/StopIDs"}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The verdict, the session afterwards, and the proposal.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Judged"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/verdicts:
    get:
      operationId: listVerdicts
      summary: Get each rule's precision, and the latest verdicts.
      parameters:
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: Of the verdicts on one session, rule and tool, the latest counts.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Verdicts"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/verdicts/{number}:
    get:
      operationId: getVerdict
      summary: Get a verdict, with its proposal for the policy that is in force now.
      parameters:
        - $ref: "#/components/parameters/Number"
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: The verdict and the proposal.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Judged"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/verdicts/{number}/apply:
    post:
      operationId: applyProposal
      summary: Put a verdict's proposal in force. It needs an operator's key.
      parameters:
        - $ref: "#/components/parameters/Number"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [proposal, why]
              properties:
                proposal: {type: string, description: The id of the proposal that you have seen.}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The digest of the new policy.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Applied"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/spend:
    get:
      operationId: getSpend
      summary: Get spend, tokens and catches, which are kept by the UTC hour. Every hour that overlaps the range is counted.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
        - $ref: "#/components/parameters/Model"
        - {name: since, in: query, schema: {$ref: "#/components/schemas/Moment"}}
        - {name: until, in: query, schema: {$ref: "#/components/schemas/Moment"}}
        - {name: by, in: query, schema: {type: string, default: "tenant,key,model"}, description: "Some of tenant, key, model, session, and one of hour, day, week and month, with commas between. Session brings tenant with it."}
        - {name: team, in: query, schema: {type: string}, description: "Only the keys that match this glob, such as eng-*."}
        - {name: timezone, in: query, schema: {type: string, default: UTC}, description: "The IANA name of the zone in which days, weeks and months begin, and in which since and until are read if they have no offset."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 20000, default: 1000}, description: How many of the dearest live sessions get rows of their own.}
      responses:
        "200":
          description: A row for each group.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Spend"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/coverage:
    get:
      operationId: getCoverage
      summary: Get how much of each key's traffic could be judged, and what it lacks. The worst keys come first.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
        - {name: since, in: query, schema: {$ref: "#/components/schemas/Moment"}, description: Rounded down to the hour. The default is 24h.}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
      responses:
        "200":
          description: The keys that have had traffic.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Coverage"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/budgets:
    get:
      operationId: listBudgets
      summary: List where each key, team and tenant stands.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
        - {name: shared, in: query, description: Only the budgets that keys share., schema: {type: boolean}}
        - {name: model, in: query, description: "Only the budgets for this model, as the policy writes it.", schema: {type: string}}
      responses:
        "200":
          description: A line for each budget, and one for each account that has none.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Budgets"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/grants/{number}/take-back:
    post:
      operationId: takeBackGrant
      summary: Take a grant from each budget that has not reset since. To do so again changes nothing.
      parameters:
        - $ref: "#/components/parameters/Number"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [why]
              properties:
                tenant: {type: string, description: "If it is given, the grant must be this tenant's."}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The grant, and the account's budgets afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Granted"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/grants:
    get:
      operationId: listGrants
      summary: List the latest grants.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
      responses:
        "200":
          description: Up to 50, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Grants"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: grant
      summary: Add credit to each budget of a key, a team or a tenant, until it next resets.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [amount_usd, why]
              properties:
                tenant: {type: string, default: default}
                key_id: {type: string, description: "A key, or the glob of a shared budget. Without it, the tenant's own budgets."}
                shared: {type: boolean, description: A glob in key_id implies it.}
                model: {type: string, description: "The budgets for this model, as the policy writes it."}
                amount_usd: {type: number, exclusiveMinimum: 0, maximum: 1000000}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The grant, and the account's budgets afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Granted"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/KeyReused"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/keys:
    get:
      operationId: listKeys
      summary: List the keys that were made at run time, without their secrets.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
        - {name: all, in: query, schema: {type: boolean}, description: Also those that have expired or been revoked in the last 30 days.}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, schema: {type: string}, description: The next of an earlier page.}
      responses:
        "200":
          description: The newest come first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Keys"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: createKey
      summary: Make a key. A tenant's admin makes agents' and admins' keys, within that tenant.
      description: A repeat under the same Idempotency-Key gets 409, since the secret cannot be shown again.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [why]
              properties:
                tenant: {type: string, description: "Default: the admin's own, or else default. An operator's key has none."}
                key_id: {type: string, description: "All that it may charge or see. Without one it sees its whole tenant, and cannot use the gateway."}
                role: {enum: [agent, admin, operator], default: agent}
                name: {type: string, description: Who holds it.}
                limit_usd: {type: number, minimum: 0, description: "A hard limit for the key id, beside the policy's budgets. All its keys share it."}
                limit_reset: {enum: [daily, weekly, monthly, never], default: never}
                timezone: {type: string, default: UTC}
                expires_at: {type: string, description: "A time, a date, or a span after now such as 90m or 30d."}
                models: {type: array, maxItems: 64, items: {type: string}, description: "All that the gateway lets it call, with * for any text. With none, it may call any."}
                unattended: {type: boolean, description: No prompt sent with it is a person's.}
                content: {type: boolean, description: An agent's key may see arguments and errors in the console.}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The key, and this once its secret.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Key"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/keys/limit:
    post:
      operationId: limitKey
      summary: Replace the budget that a key id has of its own, or take it away.
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [key_id, why]
              properties:
                tenant: {type: string, default: default}
                key_id: {type: string}
                limit_usd: {type: number, minimum: 0, description: "A hard limit for the key id, beside the policy's budgets. All its keys share it."}
                limit_reset: {enum: [daily, weekly, monthly, never], default: never}
                timezone: {type: string, default: UTC}
                none: {type: boolean, description: Take the limit away.}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The budget afterwards, if there is one.
          content:
            application/json:
              schema: {type: object, properties: {budget: {$ref: "#/components/schemas/KeyBudget"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/keys/{id}/revoke:
    post:
      operationId: revokeKey
      summary: End a key, and its open requests. A repeat changes nothing.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      requestBody:
        description: The same fields may come as a form, or in the query.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [why]
              properties:
                tenant: {type: string}
                why: {$ref: "#/components/schemas/Why"}
      responses:
        "200":
          description: The key afterwards.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Key"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/stops:
    get:
      operationId: findStops
      summary: Say whether a session is stopped now, or whether some work has been stopped since a time.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/KeyID"
        - {name: session_id, in: query, schema: {type: string}, description: "Give this, since or both."}
        - {name: since, in: query, schema: {type: string}, description: "A time, or a span such as 2h, within the last 30 days. Stops that have been lifted then count too."}
      responses:
        "200":
          description: One stop for each session, sub-agent or account, with its notice. At most 100 are listed.
          content:
            application/json:
              schema:
                type: object
                required: [stopped, stops]
                properties:
                  stopped: {type: boolean}
                  stops: {type: array, items: {$ref: "control.schema.json#/$defs/command"}}
                  more: {type: boolean}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/alerts:
    get:
      operationId: listAlerts
      summary: List the alerts that are firing, with their latest figures, or those that have ended.
      parameters:
        - {name: status, in: query, schema: {enum: [firing, resolved], default: firing}, description: "The resolved ones are among the fleet's last 1,000, the latest first."}
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: The most urgent come first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Alerts"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/actions:
    get:
      operationId: listActions
      summary: List what operators have done. It needs an operator's token.
      parameters:
        - {name: before, in: query, schema: {type: integer}, description: Only actions whose number is below this.}
      responses:
        "200":
          description: Up to 50, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Actions"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /healthz:
    get:
      operationId: getHealth
      summary: Ask whether the process is up.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text", description: "It is."}
  /readyz:
    get:
      operationId: getReadiness
      summary: Ask whether the processor has restored its partitions and reaches Kafka.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text", description: "It has."}
        "503": {$ref: "#/components/responses/Text", description: "Why not."}
  /metrics:
    get:
      operationId: getMetrics
      summary: Get the metrics.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text", description: "In Prometheus's text format."}
components:
  parameters:
    SessionID: {name: id, in: path, required: true, schema: {type: string}, description: Percent-encoded.}
    Tenant: {name: tenant, in: query, schema: {type: string}, description: "Default: the token's, or for an operator every tenant."}
    Number: {name: number, in: path, required: true, schema: {type: integer}, description: The number of the action.}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      schema: {type: string, maxLength: 256}
      description: Any text that the caller uses for this action alone. A repeat changes nothing, whichever processor gets it and whenever.
    KeyID: {name: key_id, in: query, schema: {type: string}}
    Model: {name: model, in: query, schema: {type: string}}
  securitySchemes:
    token: {type: http, scheme: bearer, description: "From `doomstop key create` or `doomstop token`. A server that needs none serves loopback only."}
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
          schema: {$ref: "#/components/schemas/Error"}
    Invalid:
      description: A parameter is missing, unknown or malformed.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NoToken:
      description: The token is missing or unknown.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Forbidden:
      description: The token does not cover this, or the request came from another site.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotFound:
      description: There is no such live session, budget or key.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Ambiguous:
      description: Several tenants have a session with this id, so give the tenant. Or what the action names has changed.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    KeyReused:
      description: Another request has been carried out under this Idempotency-Key.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooLarge:
      description: The body is larger than 64 KiB.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooMany:
      description: The token is past its rate, or too many large requests are in progress. Nothing was accepted. Send it again.
      headers:
        Retry-After: {schema: {type: integer}, description: Seconds to wait.}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unavailable:
      description: Kafka or a processor did not answer in time. An action may have been recorded all the same.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    OTLP:
      description: A message of the OTLP protocol, in the request's type. An error is a google.rpc.Status.
      content:
        application/x-protobuf: {schema: {type: string, format: binary}}
        application/json: {schema: {type: object}}
    Text:
      description: Plain text.
      content: {text/plain: {schema: {type: string}}}
  schemas:
    Error: {type: object, required: [error], properties: {error: {type: string}}}
    Why: {type: string, minLength: 1, maxLength: 1024, description: "The reason, which is recorded with the token's name."}
    Moment: {type: string, description: "A time such as 2026-11-12T09:00:00Z, a date, or a span before now such as 90m or 7d."}
    Time: {type: string, format: date-time}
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
        unknown: {type: array, items: {type: string}, description: Ids of sessions of which the server could not learn in time whether they are stopped.}
        commands:
          type: array
          items: {$ref: "#/components/schemas/Command"}
          description: The answers to awaited events, and what is in force for the events' sessions, keys and tenants.
    Session:
      type: object
      required: [tenant, session_id, state, steps, tool_calls, tokens, cost_usd, stopped]
      properties:
        tenant: {type: string}
        session_id: {type: string}
        state: {enum: [stopped, held, agent_stopped, blocked, observed, running], description: The first of these that holds.}
        key_id: {type: string}
        model: {type: string, description: Of its latest usage.}
        steps: {type: integer}
        tool_calls: {type: integer}
        tokens: {type: integer}
        cost_usd: {type: number, description: "All so far, after a stop too."}
        estimated: {type: boolean, description: Some of the cost is an estimate.}
        granted_usd: {type: number, description: What resumes have added to its cost cap.}
        stopped: {type: boolean, description: The whole session is.}
        stops: {type: array, items: {$ref: "#/components/schemas/Stop"}, description: "Those in force, on the session and on its sub-agents."}
        held_by: {$ref: "#/components/schemas/Budget"}
        observes: {type: integer}
        blocks: {type: integer}
        latest:
          type: object
          description: Its latest catch. With shadow, action is what would have been done.
          properties:
            action: {enum: [observe, block, stop]}
            reason: {type: string}
            rule: {type: string}
            tool: {type: string}
            evidence: {type: string}
            shadow: {type: boolean}
            time: {$ref: "#/components/schemas/Time"}
        ended: {type: boolean, description: It has reported its end and has not gone on.}
        recovered: {type: boolean, description: It has made progress since then.}
        resumed:
          type: object
          description: The resume that came after its latest catch.
          properties:
            reason: {type: string}
            by: {type: string}
            why: {type: string}
            time: {$ref: "#/components/schemas/Time"}
        began: {$ref: "#/components/schemas/Time"}
        last_active: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
    Keys:
      type: object
      required: [keys, total]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
        total: {type: integer}
        next: {type: string, description: The cursor of the next page.}
    Key:
      type: object
      required: [id, role, state, created]
      properties:
        secret: {type: string, description: Only in the answer that makes the key.}
        id: {type: string, description: The start of the secret's SHA-256.}
        name: {type: string}
        role: {enum: [agent, admin, operator]}
        tenant: {type: string}
        key_id: {type: string}
        state: {enum: [active, expired, revoked]}
        budget: {$ref: "#/components/schemas/KeyBudget"}
        expires_at: {$ref: "#/components/schemas/Time"}
        models: {type: array, items: {type: string}}
        unattended: {type: boolean}
        content: {type: boolean}
        created: {$ref: "#/components/schemas/KeyAct"}
        revoked: {$ref: "#/components/schemas/KeyAct"}
    KeyBudget:
      type: object
      required: [limit_usd, limit_reset, set]
      properties:
        limit_usd: {type: number}
        limit_reset: {enum: [daily, weekly, monthly, never]}
        timezone: {type: string}
        set: {$ref: "#/components/schemas/KeyAct"}
    KeyAct:
      type: object
      required: [time, by, why]
      properties: {time: {$ref: "#/components/schemas/Time"}, by: {type: string}, why: {type: string}}
    Verdict:
      type: object
      required: [number, time, tenant, session_id, loop, rule]
      properties:
        number: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        tenant: {type: string}
        session_id: {type: string}
        loop: {type: boolean}
        rule: {type: string}
        tool: {type: string}
        by: {type: string}
        why: {type: string}
    Verdicts:
      type: object
      required: [rules, verdicts]
      properties:
        rules:
          type: array
          description: The least precise come first.
          items:
            type: object
            required: [rule, loops, false_alarms, precision]
            properties:
              rule: {type: string}
              loops: {type: integer}
              false_alarms: {type: integer}
              precision: {type: number, minimum: 0, maximum: 1}
        verdicts: {type: array, items: {$ref: "#/components/schemas/Verdict"}, description: "Up to 50, newest first."}
    Judged:
      type: object
      required: [verdict, proposal]
      properties:
        verdict: {$ref: "#/components/schemas/Verdict"}
        session: {$ref: "#/components/schemas/Session"}
        proposal:
          type: object
          required: [state, summary]
          properties:
            state: {enum: [proposed, spared, none], description: "Spared means that the policy in force would not raise the alarm."}
            summary: {type: string}
            id: {type: string}
            adds: {type: string, description: "The change, as YAML. It may hold arguments, so it is left out for a key that may see none."}
            impact:
              type: object
              description: What it would have changed for the tenant in the last 7 days, or in the last 200,000 events if that is less.
              required: [since, sessions, changed, loops, changes]
              properties:
                since: {$ref: "#/components/schemas/Time"}
                sessions: {type: integer}
                changed: {type: integer}
                loops: {type: integer, description: Those of the changed sessions that were marked as a loop.}
                changes: {type: array, items: {type: object}, description: "Up to 25 of each kind, as `replay --diff --format json` gives them."}
    Applied:
      type: object
      required: [policy]
      properties:
        policy: {type: string}
    Grant:
      type: object
      required: [number, time, tenant, amount_usd]
      properties:
        number: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        tenant: {type: string}
        key_id: {type: string}
        shared: {type: boolean}
        model: {type: string}
        amount_usd: {type: number}
        by: {type: string}
        why: {type: string}
        taken_back: {type: boolean}
    Grants:
      type: object
      required: [grants]
      properties:
        grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
    Granted:
      type: object
      required: [grant, budgets]
      properties:
        grant: {$ref: "#/components/schemas/Grant"}
        budgets: {type: array, items: {$ref: "#/components/schemas/Budget"}}
    StopIDs:
      type: array
      items: {type: string}
      description: Lift only the stops with these ids. In a form or a query, commas part them.
    SessionName:
      type: object
      required: [tenant, session_id]
      properties: {tenant: {type: string}, session_id: {type: string}}
    Stop:
      type: object
      required: [scope, reason]
      properties:
        id: {type: string, description: A resume may name it.}
        scope: {enum: [session, agent]}
        agent_id: {type: string}
        reason: {type: string}
        rule: {type: string}
        tool: {type: string}
        evidence: {type: string}
        by: {type: string}
        why: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
    SessionPage:
      type: object
      required: [sessions, total, cost_usd]
      properties:
        sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
        total: {type: integer, description: Of all pages.}
        cost_usd: {type: number, description: Of all pages.}
        next_cursor: {type: string, description: Absent on the last page.}
    Resumed:
      type: object
      required: [resumed, sessions]
      properties:
        resumed: {type: integer}
        sessions:
          type: array
          items: {$ref: "#/components/schemas/SessionName"}
    Spend:
      type: object
      required: [spend]
      properties:
        spend:
          type: array
          items:
            type: object
            description: It has only the names that were grouped by.
            required: [spent_usd, estimated_usd, adjusted_usd]
            properties:
              tenant: {type: string}
              key_id: {type: string}
              model: {type: string}
              session_id: {type: string, description: "Empty for all that no listed session accounts for, such as adjustments and expired sessions."}
              start: {$ref: "#/components/schemas/Time"}
              spent_usd: {type: number}
              estimated_usd: {type: number, description: Part of spent_usd.}
              adjusted_usd: {type: number, description: Part of spent_usd.}
              input_tokens: {type: integer}
              output_tokens: {type: integer}
              cache_read_tokens: {type: integer, description: Part of input_tokens.}
              cache_write_tokens: {type: integer, description: Part of input_tokens.}
              observes: {type: integer}
              blocks: {type: integer}
              stops: {type: integer}
    Coverage:
      type: object
      description: The figures beside keys are of every key that the query picks, listed or not.
      required: [keys, since, total, unguarded, partial, steps, judged_steps]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/KeyCoverage"}}
        since: {$ref: "#/components/schemas/Time"}
        total: {type: integer, description: Keys.}
        unguarded: {type: integer, description: Keys in that state.}
        partial: {type: integer, description: Keys in that state.}
        steps: {type: integer}
        judged_steps: {type: integer}
    KeyCoverage:
      type: object
      required: [tenant, key_id, state, steps, judged_steps, tool_calls, missing, unread_spans, gaps]
      properties:
        tenant: {type: string}
        key_id: {type: string}
        state:
          enum: [guarded, partial, unguarded]
          description: A partial key has gaps. An unguarded one has runs that go on and cannot be judged.
        steps: {type: integer}
        judged_steps: {type: integer, description: Those that lack neither their calls nor arguments.}
        tool_calls: {type: integer}
        missing:
          type: object
          required: [calls, arguments, results, usage]
          properties:
            calls: {type: integer, description: Steps that showed neither a call nor text.}
            arguments: {type: integer, description: Calls.}
            results: {type: integer, description: Calls.}
            usage: {type: integer, description: Steps.}
        unread_spans: {type: integer, description: Spans with usage that is not read.}
        gaps:
          type: array
          description: What is missing often enough to be worth mending, in words for people.
          items:
            type: object
            required: [part, finding, remedy]
            properties:
              part: {enum: [calls, arguments, results, usage]}
              finding: {type: string}
              remedy: {type: string}
    Budget:
      type: object
      description: A key's or, with no key_id, a tenant's. With no limit_usd, spent_usd is all that it has ever spent.
      required: [tenant, spent_usd]
      properties:
        tenant: {type: string}
        key_id: {type: string}
        spent_usd: {type: number}
        limit_usd: {type: number, description: With grants.}
        remaining_usd: {type: number}
        held_usd: {type: number, description: The part of remaining_usd that gateways have as allowances.}
        limit_reset: {type: string}
        resets_at: {$ref: "#/components/schemas/Time"}
        state: {enum: [ok, warning, exhausted]}
        usd_per_day: {type: number, description: The recent rate of spend.}
        runs_out_at: {$ref: "#/components/schemas/Time", description: "When the credit will be spent at that rate, if that is before the reset."}
        held_by:
          type: object
          description: The account of another budget, which is exhausted and stops all that this one selects.
          required: [tenant]
          properties:
            tenant: {type: string}
            key_id: {type: string}
            shared: {type: boolean}
            model: {type: string}
        shared: {type: boolean, description: "key_id is a glob, whose keys share the budget."}
        model: {type: string, description: It counts only the models that match this glob.}
        granted_usd: {type: number, description: The part of limit_usd that was granted for this window.}
        timezone: {type: string, description: "Where its windows begin, if not in UTC."}
        starts_at: {$ref: "#/components/schemas/Time"}
        shadow: {type: boolean, description: It is not enforced.}
        own: {type: boolean, description: The key was made with it.}
    Budgets:
      type: object
      required: [budgets]
      properties:
        budgets: {type: array, items: {$ref: "#/components/schemas/Budget"}}
    PauseRequest:
      type: object
      additionalProperties: false
      required: [why]
      properties:
        tenant: {type: string, description: "Default: the key's. An operator gives this or all_tenants."}
        all_tenants: {type: boolean}
        why: {$ref: "#/components/schemas/Why"}
    Pauses:
      type: object
      required: [pauses]
      properties:
        pauses:
          type: array
          items:
            type: object
            required: [tenant, tool, evidence, spared_calls]
            properties:
              tenant: {type: string, description: Empty if it is for every tenant.}
              tool: {type: string}
              calls: {type: string, description: "Of an automatic pause: * or the policy's match on arguments."}
              shadow: {type: boolean}
              evidence: {type: string}
              since: {$ref: "#/components/schemas/Time"}
              retry_at: {$ref: "#/components/schemas/Time"}
              spared_calls: {type: integer}
    Alerts:
      type: object
      required: [alerts]
      properties:
        alerts: {type: array, items: {$ref: "control.schema.json#/$defs/alert"}}
    Actions:
      type: object
      required: [actions]
      properties:
        actions:
          type: array
          items:
            type: object
            required: [number, time, kind, subject]
            properties:
              number: {type: integer}
              time: {$ref: "#/components/schemas/Time"}
              kind: {type: string}
              subject: {type: string}
              tool: {type: string}
              sessions: {type: array, items: {$ref: "#/components/schemas/SessionName"}}
              by: {type: string}
              why: {type: string}
