openapi: 3.1.0
info:
  title: cronlatch admin API
  version: 0.2.0
  description: >-
    What the operator's commands call. Bodies are JSON, whatever their content type, and an empty one
    stands for `{}`. An unknown field, or an unknown filter on a list, is refused. Times in answers
    are ISO 8601 in UTC. A time in a request is ISO 8601, `now`, or any other form in cli.md, such as
    `2h`. Without an offset, it is in the task's zone, except that a one-off's `at` needs one. The routes under /cron are in triggering.md.
servers:
  - url: "{DashboardUrl}"
    variables: { DashboardUrl: { default: "http://127.0.0.1:3000" } }
security: [{ adminSecret: [] }]

paths:
  /api/health:
    get:
      operationId: health
      summary: Whether anything is wrong
      description: The status is 200 even so. A monitor should read `ok`.
      responses:
        "200":
          description: The stack's health, and how many tasks are in each condition.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Stack"
                unevaluatedProperties: false
                required: [ok, tasks]
                properties:
                  ok: { type: boolean }
                  tasks:
                    type: object
                    propertyNames: { $ref: "#/components/schemas/Health" }
                    additionalProperties: { type: integer }
        4XX: &refused { $ref: "#/components/responses/Refused" }
        "503": &unavailable { $ref: "#/components/responses/Unavailable" }

  /api/doctor:
    get:
      operationId: doctor
      summary: What is wrong with the stack itself, and how to fix it
      responses:
        "200":
          description: At least one finding for each check.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [ok, stack, version, findings]
                properties:
                  ok: { type: boolean }
                  stack: { type: string }
                  version: &maybeText { type: [string, "null"] }
                  findings:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [check, ok, message, remedy]
                      properties:
                        check: { enum: [tick, runner, queues, modules, secrets, overdue, late, unresolved, stages, orphans, backlog, alerts, channels, concurrency] }
                        ok: { type: boolean }
                        message: { type: string }
                        remedy: *maybeText
        4XX: *refused
        "503": *unavailable

  /api/doctor/live:
    post:
      operationId: doctorLive
      summary: Send a test alert to SNS and each channel, and set a timed run of the built-in task
      description: >-
        The first half of `cronlatch doctor --live`. The answer is a run that ends when Tick has tried the alerts.
        Its `result` then has `findings`, as for GET /api/doctor, and `timed_run`, the id of a run that is due in 10 seconds.
      responses:
        "202": { $ref: "#/components/responses/Run" }
        4XX: *refused
        "503": *unavailable

  /api/tasks:
    get:
      operationId: listTasks
      summary: Every task
      description: >-
        Tasks are divided into pages by key. Within a page, trouble comes first. With `owner`, a page
        may be short, or empty, and still have a `next`.
      parameters:
        - $ref: "#/components/parameters/owner"
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 1000 } }
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of tasks.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [stack, tasks, next]
                properties:
                  stack: &stack { $ref: "#/components/schemas/Stack", unevaluatedProperties: false }
                  tasks:
                    type: array
                    items: { $ref: "#/components/schemas/Task", unevaluatedProperties: false }
                  next: *maybeText
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}:
    parameters: &task [{ $ref: "#/components/parameters/task" }]
    get:
      operationId: readTask
      summary: A task, with its options, locks and coming due times
      responses:
        "200":
          description: The task.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Task"
                unevaluatedProperties: false
                required: [options, parameters, locks, coming, cancelled, last_pause, stack]
                properties:
                  options: { type: object, description: "As declared, with durations in seconds." }
                  parameters:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, types, required, shape]
                      properties:
                        name: { type: string }
                        types: { type: array, items: { type: string }, examples: [[nonetype, str]] }
                        required: { type: boolean }
                        shape: { type: object, description: "The whole type, for the commands. Its form may change." }
                  locks:
                    description: A lock that is named after arguments is listed while it is in use.
                    type: array
                    items: { $ref: "#/components/schemas/Lock" }
                  coming:
                    description: Without those that a pause will skip, or that are cancelled.
                    type: array
                    items: &time { type: string, format: date-time }
                  cancelled: { type: array, items: *time, description: Due times that would be among `coming`. }
                  last_pause: { $ref: "#/components/schemas/Pause" }
                  stack: *stack
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/runs:
    parameters: *task
    get:
      operationId: listRuns
      summary: A task's runs, newest first
      description: >-
        Runs still to come are left out unless `state`, `until`, `key` or `arg` asks for them, and
        `state=scheduled` lists them soonest first. A page may be short, or empty, and still have a
        `next`.
      parameters:
        - &stateFilter
          name: state
          in: query
          explode: false
          schema: { type: array, items: { $ref: "#/components/schemas/State" } }
        - &since
          name: since
          in: query
          description: The earliest `scheduled_for`. A duration counts back from now.
          schema: &moment { type: string, examples: [2h, "2030-01-07T00:00:00Z"] }
        - &until { name: until, in: query, description: The latest `scheduled_for`. A day means the end of it., schema: *moment }
        - &arg { name: arg, in: query, description: "Only runs with this argument, given or by default. A name that the task does not take is refused.", schema: { type: string, examples: [customer=7] } }
        - { name: key, in: query, description: "The key of a one-off or a run-time schedule, or a trigger's Idempotency-Key. Not with `unresolved`.", schema: { type: string } }
        - name: unresolved
          in: query
          description: Only unresolved runs, by kind of error and then newest first.
          schema: { type: boolean, default: false }
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of runs.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [runs, next]
                properties:
                  runs: &runs
                    type: array
                    items: &run { $ref: "#/components/schemas/Run", unevaluatedProperties: false }
                  next: *maybeText
        4XX: *refused
        "503": *unavailable
    post:
      operationId: enqueue
      summary: Store a one-off run
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/OneOff" } } }
      responses:
        "201": &aRun { $ref: "#/components/responses/Run" }
        "200":
          description: The run that was stored before with this key and body.
          content: { application/json: { schema: *run } }
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/batch:
    parameters: *task
    post:
      operationId: enqueueMany
      summary: Store many one-off runs
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [runs]
              properties:
                runs: { type: array, maxItems: 1000, items: { $ref: "#/components/schemas/OneOff" } }
      responses:
        "200": { $ref: "#/components/responses/Stored" }
        "207": { $ref: "#/components/responses/Stored" }
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/run:
    parameters: *task
    post:
      operationId: run
      summary: Run a task now, without waiting for it
      description: 429 if its lock is held or it is cooling down, and 409 if it is paused.
      parameters:
        - name: Idempotency-Key
          in: header
          description: The same key again returns the first run.
          schema: { type: string, minLength: 1, maxLength: 512 }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                args: { type: object }
                note: &note { type: string, maxLength: 500, description: Why. }
      responses:
        "202": *aRun
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/schedules:
    parameters: *task
    get:
      operationId: listSchedules
      summary: The task's schedules that were made at run time, by key
      description: A new one may take a moment to be listed.
      parameters:
        - { name: prefix, in: query, schema: { type: string }, description: Only keys that start with it. }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, default: 50 }, description: At most 500 are given. }
        - { name: cursor, in: query, schema: { type: string }, description: The `next` of the page before. }
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [schedules, next]
                properties:
                  schedules: { type: array, items: &schedule { $ref: "#/components/schemas/Schedule" } }
                  next: *maybeText
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/schedule:
    parameters: *task
    get:
      operationId: readSchedule
      summary: One schedule
      parameters: &scheduleKey
        - { name: key, in: query, required: true, schema: { type: string, minLength: 1, maxLength: 512 } }
      responses:
        "200": &oneSchedule { description: The schedule., content: { application/json: { schema: *schedule } } }
        4XX: *refused
        "503": *unavailable
    put:
      operationId: setSchedule
      summary: Make or change a schedule
      description: 201 if it is new. The same body again changes nothing.
      parameters: *scheduleKey
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [schedule]
              properties:
                args: { type: object }
                schedule: { type: [string, array], items: { type: string }, examples: [0 9 * * MON] }
                timezone: { type: [string, "null"], description: "The task's, unless given." }
      responses:
        "200": *oneSchedule
        "201": *oneSchedule
        4XX: *refused
        "503": *unavailable
    delete:
      operationId: deleteSchedule
      summary: Delete a schedule, and cancel its runs that have not started
      parameters: *scheduleKey
      responses:
        "200":
          description: It is deleted.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [task, key, deleted]
                properties: { task: { type: string }, key: { type: string }, deleted: { const: true } }
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/pause:
    parameters: *task
    post:
      operationId: pause
      summary: Pause a task, or change the note and end of its pause
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                note: *note
                seen: &seen
                  description: >-
                    The run's `version`, or the task's `pause_version`, as you last read it. If someone
                    else has acted since, nothing is done, and the answer is 409. If what changed it was
                    this same request, within the last minute, the answer is 200 and it is not done again.
                  type: [string, "null"]
                until:
                  description: A duration means that long after now.
                  type: [string, "null"]
                  examples: [2h]
      responses: &pauseResponses
        "200": { $ref: "#/components/responses/Paused" }
        4XX: *refused
        "503": *unavailable

  /api/tasks/{task}/resume:
    parameters: *task
    post:
      operationId: resume
      summary: End a task's pause, if it has one
      requestBody: &noteBody
        content:
          application/json:
            schema: { type: object, additionalProperties: false, properties: { note: *note, seen: *seen } }
      responses: *pauseResponses

  /api/tasks/{task}/backfill:
    parameters: *task
    post:
      operationId: backfill
      summary: Run up to 500 due times of the past
      description: Both ends are included, so a day as `until` means the end of it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [since]
              properties:
                since: *moment
                until: { type: string, default: now }
                force: { type: boolean, default: false, description: Also repeat what succeeded. }
                dry_run: { type: boolean, default: false }
                note: *note
      responses:
        "200":
          description: What was done with each due time, or would be.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [task, timezone, since, until, dry_run, due_times]
                properties:
                  task: { type: string }
                  timezone: { type: string }
                  since: *time
                  until: *time
                  dry_run: { type: boolean }
                  due_times:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [due, run, action, state]
                      properties:
                        due: *time
                        run: { type: string }
                        action: { enum: [run, rerun, leave] }
                        state:
                          description: Of the run that it had before.
                          oneOf: [{ $ref: "#/components/schemas/State" }, { type: "null" }]
        4XX: *refused
        "503": *unavailable

  /api/unresolved:
    get:
      operationId: groupUnresolved
      summary: Unresolved runs, grouped by kind of error
      parameters:
        - &taskFilter { name: task, in: query, schema: { type: string } }
        - $ref: "#/components/parameters/owner"
      responses:
        "200":
          description: The groups, the largest first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [as_of, groups]
                properties:
                  as_of: *time
                  groups: { type: array, items: { $ref: "#/components/schemas/ErrorGroup" } }
        4XX: *refused
        "503": *unavailable

  /api/unresolved/runs:
    get:
      operationId: listUnresolved
      summary: Unresolved runs, by task and kind of error, and then newest first
      description: >-
        A run is listed while it is being retried, too. A page may be short, or empty, and still have
        a `next`.
      parameters:
        - { name: kind, in: query, description: A group's `kind`., schema: { type: string } }
        - *taskFilter
        - $ref: "#/components/parameters/owner"
        - *stateFilter
        - *since
        - *until
        - *arg
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of runs.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [runs, next]
                properties:
                  runs:
                    type: array
                    items:
                      $ref: "#/components/schemas/Run"
                      unevaluatedProperties: false
                      required: [owner]
                      properties: { owner: *maybeText }
                  next: *maybeText
        4XX: *refused
        "503": *unavailable

  /api/unresolved/retry:
    post:
      operationId: retryGroup
      summary: Retry a group of unresolved runs
      description: >-
        It does as many as it has time for. While `next` is not null, send the same body again, with
        `next` as `cursor`. Without `kind`, `task` or `owner`, it takes every unresolved run.
      requestBody: &groupBody
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [as_of]
              properties:
                as_of:
                  description: As /api/unresolved gave it. Runs that went wrong later, or were acted on since, are left alone.
                  type: string
                  format: date-time
                count:
                  description: >-
                    The group's `count`, unless it has `more`. To dismiss more runs than this is refused
                    with 409. That covers a failure which was stored some time after it happened.
                  type: [integer, "null"]
                  minimum: 0
                kind: { type: string }
                task: { type: string }
                owner: { type: string }
                cursor: *maybeText
                note: *note
      responses: &groupResponses
        "200": { $ref: "#/components/responses/Progress" }
        "207": { $ref: "#/components/responses/Progress" }
        4XX: *refused
        "503": *unavailable

  /api/unresolved/dismiss:
    post:
      operationId: dismissGroup
      summary: Dismiss a group of unresolved runs
      description: It chooses runs, and goes on, as /api/unresolved/retry does.
      requestBody: *groupBody
      responses: *groupResponses

  /api/activity:
    get:
      operationId: activity
      summary: What is running, then what ended last
      description: >-
        A glance, so it has no pages: of each task, its 12 latest ended runs and, unless the task is
        named, only its longest-running one.
      parameters:
        - { name: task, in: query, schema: { type: string } }
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The runs.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [runs]
                properties: { runs: *runs }
        4XX: *refused
        "503": *unavailable

  /api/runs/{run_id}:
    parameters: &runId [{ $ref: "#/components/parameters/run_id" }]
    get:
      operationId: readRun
      summary: A run, with what blocks it and what can be done with it
      responses:
        "200":
          description: The run.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Run"
                unevaluatedProperties: false
                required: [status, timezone, log_url, in_the_way, can_cancel, can_retry, unresolved, can_dismiss, family]
                properties:
                  status: { type: string, description: A sentence or two. }
                  timezone: { type: string, description: "Its run-time schedule's, or else its task's." }
                  log_url: *maybeText
                  in_the_way: { oneOf: [*run, { type: "null" }] }
                  can_cancel: { type: boolean }
                  can_retry: { type: boolean }
                  unresolved: { type: boolean }
                  can_dismiss: { type: boolean }
                  family: { $ref: "#/components/schemas/Family" }
        4XX: *refused
        "503": *unavailable

  /api/runs/{run_id}/items:
    parameters: *runId
    get:
      operationId: listItems
      summary: The items of the batch that a run opened, or else of the one whose last step it is
      parameters:
        - { name: batch, in: query, description: "Its id, if the run has several.", schema: { type: string } }
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: In the order that they were added. A page may be short and still have a `next`.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [items, next]
                properties:
                  items: { type: array, items: { $ref: "#/components/schemas/Item" } }
                  next: *maybeText
        4XX: *refused
        "503": *unavailable

  /api/runs/{run_id}/cancel:
    parameters: *runId
    post:
      operationId: cancel
      summary: Cancel a run
      description: One that is running is `cancelling` until it stops. 409 if it ended otherwise.
      requestBody: *noteBody
      responses: &runResponses
        "200": *aRun
        4XX: *refused
        "503": *unavailable

  /api/runs/{run_id}/retry:
    parameters: *runId
    post:
      operationId: retry
      summary: Give an ended run another attempt
      description: 409 if it succeeded, has not ended, stands for a gap, or is an external task's.
      requestBody: *noteBody
      responses: *runResponses

  /api/runs/{run_id}/dismiss:
    parameters: *runId
    post:
      operationId: dismiss
      summary: Resolve a run without running it again
      description: 409 if it did not end badly, or is being retried. A repeat changes nothing.
      requestBody: *noteBody
      responses: *runResponses

  /api/cancel:
    post:
      operationId: cancelMany
      summary: Cancel many runs
      requestBody: &manyRuns
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [runs]
              properties:
                runs: { type: array, maxItems: 100, items: { type: string } }
                seen: { type: object, additionalProperties: { type: string }, description: "Each run's `version`, by id." }
                note: *note
      responses: &manyResponses
        "200": { $ref: "#/components/responses/Results" }
        "207": { $ref: "#/components/responses/Results" }
        4XX: *refused
        "503": *unavailable

  /api/retry:
    post:
      operationId: retryMany
      summary: Retry many runs
      requestBody: *manyRuns
      responses: *manyResponses

  /api/dismiss:
    post:
      operationId: dismissMany
      summary: Dismiss many runs
      requestBody: *manyRuns
      responses: *manyResponses

  /api/keys:
    get:
      operationId: listKeys
      summary: The named keys
      description: Only for the admin secret, as are the other routes for keys.
      responses:
        "200":
          description: The keys, by name.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [keys]
                properties:
                  keys:
                    type: array
                    items: &key { $ref: "#/components/schemas/Key", unevaluatedProperties: false }
        4XX: *refused
        "503": *unavailable
    post:
      operationId: createKey
      summary: Make a key
      description: 409 if the name is taken.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: { type: string, description: "Up to 64 of a-z, 0-9 and `._@+-`.", examples: [ana] }
                read_only: { type: boolean, default: false }
      responses:
        "201":
          description: The key, which is never shown again.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Key"
                unevaluatedProperties: false
                required: [key]
                properties:
                  key: { type: string }
        4XX: *refused
        "503": *unavailable

  /api/keys/{name}:
    parameters: [{ name: name, in: path, required: true, schema: { type: string } }]
    delete:
      operationId: revokeKey
      summary: Stop a key and its sessions
      responses:
        "200":
          description: The key that was revoked.
          content: { application/json: { schema: *key } }
        4XX: *refused
        "503": *unavailable

components:
  securitySchemes:
    adminSecret:
      type: http
      scheme: bearer
      description: The admin secret, or a named key. A read-only key may only GET. See access.md.

  parameters:
    task: { name: task, in: path, required: true, schema: { type: string } }
    run_id: { name: run_id, in: path, required: true, schema: { type: string } }
    owner: { name: owner, in: query, description: 404 if no task has this owner., schema: { type: string } }
    limit: { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 200, default: 50 } }
    cursor: { name: cursor, in: query, description: The last page's `next`., schema: { type: string } }

  responses:
    Run:
      description: The run.
      content: { application/json: { schema: *run } }
    Paused:
      description: The task's latest pause, and whether it is in force.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [task, paused, pause, pause_version]
            properties:
              task: { type: string }
              paused: { type: boolean }
              pause_version: { type: string }
              pause: { $ref: "#/components/schemas/Pause" }
    Stored:
      description: A result for each run, in order. The status is 207 unless all were accepted.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [accepted, results]
            properties:
              accepted: { type: integer }
              results:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [status, id, message]
                  properties:
                    status: { enum: [stored, existing, conflict, invalid, unknown, not_stored] }
                    id: *maybeText
                    message: *maybeText
    Results:
      description: >-
        For each run, its task and state, or a refusal. The status is 207 unless all were accepted.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [accepted, results]
            properties:
              accepted: { type: integer }
              results:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [id]
                  properties:
                    id: { type: string }
                    task: { type: string }
                    state: { $ref: "#/components/schemas/State" }
                    error: { enum: [not_found, conflict] }
                    message: { type: string }
    Progress:
      description: What this call did. The status is 207 if any run was refused.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [done, refused, next]
            properties:
              done: { type: array, items: { type: string }, description: Runs' ids. }
              refused: { type: object, additionalProperties: { type: string }, description: "Why, by id." }
              next: *maybeText
    Refused:
      description: >-
        400 `invalid`, 403 `forbidden`, 404 `not_found`, 405 `method_not_allowed`, 409 `conflict` or
        `paused`, 413 `too_large`, 429 `lock_held`, `cooldown` or `rate`.
      content: &refusal
        application/json:
          schema:
            type: object
            required: [error, message]
            properties:
              error: { type: string }
              message: { type: string, description: What to do. }
              run_id: { type: string, description: "With 429, the run in the way." }
              retry_after: { type: integer, description: "With 429, in seconds." }
    Unavailable:
      description: Storage cannot be reached. An action may have been stored all the same.
      content: *refusal

  schemas:
    Key:
      type: object
      required: [name, read_only, created_at]
      properties:
        name: { type: string }
        read_only: { type: boolean }
        created_at: { type: string, format: date-time }

    State:
      enum: [scheduled, waiting, running, succeeded, failed, timed_out, crashed, cancelled, skipped, missed]
    Health:
      enum: [broken, failing, late, paused, retrying, running, ok, new, "off", removed]
    Problem:
      type: object
      additionalProperties: false
      required: [kind, message, command, run, log_stream, error_kind]
      properties:
        kind: { enum: [failing, abandoned, overdue, late, broken_module, broken_schedule, runner_silent, tick_silent, channel_failing] }
        message: { type: string }
        command: { type: string, description: "What to run next, after `cronlatch`." }
        run: *maybeText
        log_stream: *maybeText
        error_kind: *maybeText
    Stack:
      type: object
      required: [stack, stage, version, now, tick_at, runner_at, problems]
      properties:
        stack: { type: string }
        stage: { type: string }
        version: *maybeText
        now: *time
        tick_at: &maybeTime { type: [string, "null"], format: date-time }
        runner_at: *maybeTime
        problems: &problems { type: array, items: { $ref: "#/components/schemas/Problem" } }
    Action:
      type: object
      additionalProperties: false
      required: [action, at, note, by]
      properties:
        action: { type: string }
        at: *time
        note: { type: string }
        by: &by { type: [string, "null"], description: "A key's name, or `admin`. Null if no operator did it, or none was recorded." }
    Pause:
      type: [object, "null"]
      additionalProperties: false
      required: [since, until, note, by, resumed]
      properties:
        since: *time
        until: *maybeTime
        note: { type: string }
        by: *by
        resumed: { oneOf: [{ $ref: "#/components/schemas/Action" }, { type: "null" }] }
    RecentRun:
      type: object
      additionalProperties: false
      required: [id, state, finished_at, seconds]
      properties:
        id: { type: string }
        state: { $ref: "#/components/schemas/State" }
        finished_at: *time
        seconds: { type: [number, "null"] }
    Task:
      type: object
      required:
        [key, description, kind, health, trouble, status, problems, schedule, schedule_in_words,
         timezone, pause, running, last_run, last_success_at, next_due, recent, owner, status_run,
         unresolved, more_unresolved, pause_version]
      properties:
        key: { type: string }
        description: { type: string }
        kind: { enum: [python, http, external] }
        health: { $ref: "#/components/schemas/Health" }
        trouble: { type: boolean, description: "It is broken, failing or late." }
        owner: *maybeText
        status: { type: string, description: A sentence or two. }
        status_run: { type: [string, "null"], description: "The run that `status` is about, or that was in the way." }
        unresolved: { type: integer, description: How many of its runs are. }
        more_unresolved: { type: boolean, description: There are more than were counted. }
        problems: *problems
        schedule: *maybeText
        schedule_in_words: { type: string }
        timezone: { type: string }
        pause: { $ref: "#/components/schemas/Pause", description: Only while it lasts. }
        pause_version: { type: string, description: Changes at each pause and resume. Send it as `seen`. }
        running: { type: [string, "null"], description: A run's id. }
        last_run: { oneOf: [{ $ref: "#/components/schemas/RecentRun" }, { type: "null" }] }
        last_success_at: *maybeTime
        next_due: *maybeTime
        recent: { type: array, maxItems: 12, items: { $ref: "#/components/schemas/RecentRun" } }
    ErrorGroup:
      type: object
      additionalProperties: false
      required: [kind, count, more, tasks, latest]
      properties:
        kind: { type: string, examples: [KeyError, HTTP 503, exit code 2, timed out] }
        count: { type: integer, description: A gap counts once for each of its due times. }
        more: { type: boolean, description: There are more than were counted. }
        tasks:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [task, owner, count]
            properties: { task: { type: string }, owner: *maybeText, count: { type: integer } }
        latest:
          type: array
          maxItems: 5
          items:
            type: object
            additionalProperties: false
            required: [id, task, state, at, error]
            properties:
              id: { type: string }
              task: { type: string }
              state: { $ref: "#/components/schemas/State" }
              at: *time
              error: *maybeText
    Lock:
      type: object
      additionalProperties: false
      required: [name, slots, holders, next_turn, waiting]
      properties:
        name: { type: string }
        slots: { type: integer }
        holders:
          description: "`until` is the lease's end, and null while the lock is kept for a worker."
          type: array
          items:
            type: object
            additionalProperties: false
            required: [run, task, until]
            properties: { run: { type: string }, task: { type: string }, until: *maybeTime }
        next_turn:
          description: When a rate allows the next start, unless it does now.
          type: [string, "null"]
          format: date-time
        waiting:
          type: array
          maxItems: 20
          items:
            type: object
            additionalProperties: false
            required: [run, task, due]
            properties: { run: { type: string }, task: { type: string }, due: *time }
    Schedule:
      type: object
      additionalProperties: false
      required:
        [task, key, schedule, schedule_in_words, timezone, args, changed_at, changed_by, next_due,
         last_run, last_success_at, problem]
      properties:
        task: { type: string }
        key: { type: string }
        schedule: { type: string, description: "The parts of a list are joined by `; `." }
        schedule_in_words: { type: string }
        timezone: { type: string }
        args: { type: object }
        changed_at: *time
        changed_by: *by
        next_due: *maybeTime
        last_run:
          description: The latest that was not skipped.
          type: [object, "null"]
          additionalProperties: false
          required: [id, state, scheduled_for]
          properties:
            id: { type: string }
            state: { $ref: "#/components/schemas/State" }
            scheduled_for: *time
        last_success_at: *maybeTime
        problem: { type: [string, "null"], description: "Its task is gone, or its arguments no longer fit." }
    OneOff:
      type: object
      additionalProperties: false
      properties:
        args:
          type: object
          description: A number for a `Decimal` keeps every digit. If a float would change it, it is stored as text.
        at: { type: [string, number, "null"], description: "With an offset, or seconds since 1970." }
        delay: { type: [string, number, "null"], examples: [2h] }
        key: { type: [string, "null"], minLength: 1, maxLength: 512 }
    Attempt:
      type: object
      additionalProperties: false
      required:
        [number, state, fence, slices, started_at, finished_at, error, traceback, output, host,
         request_id, log_stream]
      properties:
        number: { type: integer }
        state: { $ref: "#/components/schemas/State" }
        fence: { type: integer }
        slices: { type: integer }
        started_at: *time
        finished_at: *maybeTime
        error: *maybeText
        traceback: *maybeText
        output: { type: string, description: The end of the output. }
        host: *maybeText
        request_id: *maybeText
        log_stream: *maybeText
    Relative:
      type: object
      additionalProperties: false
      required: [id, task, state, key, brief_args]
      properties:
        brief_args: { type: string, description: The start of its arguments' JSON. }
        id: { type: string }
        task: { type: string }
        state: { $ref: "#/components/schemas/State" }
        key: *maybeText
    Family:
      type: object
      additionalProperties: false
      required: [parent, children, child_count, batches]
      properties:
        parent: &maybeRelative { oneOf: [{ $ref: "#/components/schemas/Relative" }, { type: "null" }] }
        children: &relatives { type: array, description: The first few., items: { $ref: "#/components/schemas/Relative" } }
        child_count: { type: integer, description: The runs that it enqueued outside any batch. }
        batches:
          type: array
          description: Those that it opened, is an item of, or is the last step of.
          items:
            type: object
            additionalProperties: false
            required: [id, caller, task, then, status, total, succeeded, failed, exact, last_step, items]
            properties:
              id: { type: string }
              caller: { type: string }
              task: { type: string }
              then: { type: string }
              status: { type: string, description: A sentence. }
              total: { type: integer }
              succeeded: { type: integer }
              failed: { type: integer, description: Those that ended in any other way. }
              exact: { type: boolean, description: "If false, more items may have ended." }
              last_step: *maybeRelative
              items: *relatives
    Item:
      type: object
      additionalProperties: false
      required: [id, position, key, args, state, result, error]
      properties:
        id: { type: string }
        position: { type: integer }
        key: *maybeText
        args: { type: object }
        state: { $ref: "#/components/schemas/State" }
        result: {}
        error: *maybeText
    Run:
      type: object
      required:
        [id, task, state, trigger, args, key, schedule, parent, created_at, scheduled_for, started_at, finished_at,
         next_attempt_at, result, error, reason, blocked_by, cancelling, lock, count, through,
         attempts, actions, version]
      properties:
        id: { type: string }
        task: { type: string }
        state: { $ref: "#/components/schemas/State" }
        trigger: { enum: [schedule, catch_up, event, http, manual, one_off, backfill] }
        args:
          type: object
          description: A number for a `Decimal` keeps every digit. If a float would change it, it is stored as text.
        key: *maybeText
        schedule: { type: [string, "null"], description: The key of its run-time schedule. }
        parent: { type: [string, "null"], description: The run that enqueued it. }
        created_at: *time
        scheduled_for: *time
        started_at: *maybeTime
        finished_at: *maybeTime
        next_attempt_at: *maybeTime
        result: {}
        error: *maybeText
        reason:
          enum:
            [overlap, lock_held, cooldown, rate, paused, outage, too_old, expired, unclaimed,
             replaced, requested, deadline, task_removed, null]
        blocked_by:
          type: [string, "null"]
          description: The run that it was skipped for, or the earlier run of its schedule that it waits for.
        cancelling: { type: boolean }
        lock: { type: string }
        count: { type: integer, description: "A gap is one record, for this many due times." }
        through: { type: [string, "null"], format: date-time, description: A gap's last due time. }
        attempts: { type: array, items: { $ref: "#/components/schemas/Attempt" } }
        actions: { type: array, items: { $ref: "#/components/schemas/Action" } }
        version: { type: string, description: Changes with each action. Send it as `seen`. }
