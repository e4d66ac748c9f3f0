openapi: 3.0.3
info:
  title: Nightjar page API
  version: "1"
  description: >
    Lets workers in any language read a payment provider for a reconcile job whose provider is external. Every call
    is safe to repeat. A body holds at most 4 MiB, and an unknown field is an error.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
paths:
  /reconciliation-runs/{run_key}:
    put:
      summary: Create a run, or find it if it exists just so.
      parameters:
        - {name: run_key, in: path, required: true, schema: {type: string, maxLength: 200, pattern: "^[A-Za-z0-9][A-Za-z0-9_.:/@+=-]*$"}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Manifest"}}}
      responses:
        "200": {$ref: "#/components/responses/Run"}
        "201": {$ref: "#/components/responses/Run"}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Problem"}
  /reconciliation-pages/claim:
    post:
      summary: Lease the next page of the oldest window.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [worker_id, lease_seconds]
              properties:
                worker_id: {type: string, maxLength: 200}
                lease_seconds: {$ref: "#/components/schemas/LeaseSeconds"}
                job: {type: string, description: Take only this job's pages.}
      responses:
        "200":
          description: The page is leased.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Run"
                  - type: object
                    required: [page_id, lease_token, lease_expires_at, attempt, cursor]
                    properties:
                      page_id: {type: string}
                      lease_token: {type: string}
                      lease_expires_at: {type: string, format: date-time}
                      attempt: {type: integer}
                      cursor: {type: string, nullable: true, description: Null on a run's first page.}
        "204": {description: No page can be taken now.}
        default: {$ref: "#/components/responses/Problem"}
  /reconciliation-pages/{page_id}/extend:
    post:
      summary: Make the lease last this long from now.
      parameters: [{$ref: "#/components/parameters/Page"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Lease"
                - {type: object, required: [lease_seconds], properties: {lease_seconds: {$ref: "#/components/schemas/LeaseSeconds"}}}
      responses:
        "204": {description: Extended.}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Problem"}
  /reconciliation-pages/{page_id}/release:
    post:
      summary: Hand the page back without spending an attempt.
      parameters: [{$ref: "#/components/parameters/Page"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Lease"}}}
      responses:
        "204": {description: Released.}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Problem"}
  /reconciliation-pages/{page_id}/result:
    put:
      summary: End the page. The same Idempotency-Key and body again succeed and change nothing.
      parameters:
        - $ref: "#/components/parameters/Page"
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Lease"
                - type: object
                  required: [status]
                  description: A page that succeeded gives either records or counts, and all pages of a run give the same.
                  properties:
                    status: {type: string, enum: [succeeded, failed]}
                    error: {type: string, description: Why it failed. A page fails for good on its fifth attempt.}
                    next_cursor: {type: string, nullable: true, maxLength: 4096, description: Leave it out on the last page.}
                    records: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Record"}}
                    matched: {type: integer, minimum: 0}
                    missing_internal: {type: integer, minimum: 0}
                    missing_provider: {type: integer, minimum: 0}
      responses:
        "200":
          description: The result is stored.
          content:
            application/json:
              schema:
                type: object
                properties: {run_key: {type: string}, page_id: {type: string}, status: {type: string}}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The value of NIGHTJAR_API_TOKEN.}
  parameters:
    Page: {name: page_id, in: path, required: true, schema: {type: string}}
  responses:
    Run:
      description: The run.
      content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
    Problem:
      description: >
        400 malformed, 401 no token, 404 unknown, 409 a stale lease or a conflicting run, 413 too large, 422 a wrong
        value, 503 try again.
      content:
        application/problem+json:
          schema:
            type: object
            properties: {title: {type: string}, status: {type: integer}, detail: {type: string}}
  schemas:
    LeaseSeconds: {type: integer, minimum: 1, maximum: 3600}
    Lease:
      type: object
      required: [lease_token]
      description: A run_key or a page_id may be left out. One that is not the path's page's gives 409.
      properties: {run_key: {type: string}, page_id: {type: string}, lease_token: {type: string}}
    Manifest:
      type: object
      required: [account_id, window_start, window_end, schema_version]
      properties:
        job: {type: string, description: Needed if there are several external jobs.}
        account_id: {type: string, description: One of the job's accounts.}
        window_start: {type: string, format: date-time}
        window_end: {type: string, format: date-time, description: Not included in the window. It must have passed.}
        schema_version: {type: integer, minimum: 1, description: The version of your own cursors; each claim returns it.}
    Run:
      allOf:
        - $ref: "#/components/schemas/Manifest"
        - type: object
          properties:
            run_key: {type: string}
            date: {type: string, format: date}
            state: {type: string, enum: [open, held, delivering, finished, cancelled]}
    Record:
      type: object
      required: [reference, amount, currency]
      properties:
        id: {type: string, description: The provider's own id. A record that is sent twice counts once only if it has one.}
        kind: {type: string, default: charge}
        reference: {type: string, maxLength: 500}
        amount: {oneOf: [{type: number}, {type: string}], description: In the units of the job's amounts setting.}
        fee: {oneOf: [{type: number}, {type: string}]}
        currency: {type: string}
        occurred_at: {type: string, format: date-time}
