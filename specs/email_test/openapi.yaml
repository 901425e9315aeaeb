openapi: 3.1.0
info:
  title: Email test
  version: 1.0.0
  description: >-
    Tests that an application sends the right email. Create a run, have the application mail the
    run's recipient with the run_id in an X-Run-Id header or in the body, observe until the status
    is found or expired, record your decision, and delete the run. You get facts about the mail,
    never its text or its tokens.

x-skill:
  version: 2
  purpose: Testing that email is delivered as expected.
  types: rich
  settings:
    mail_domain:
      type: string
      pattern: '^[a-z0-9]+([.-][a-z0-9]+)+$'
      maxLength: 200
      default: email-test.example.com
      description: The domain of every recipient.
    max_wait_seconds:
      type: integer
      minimum: 0
      maximum: 30
      default: 30
      description: A longer wait_seconds is cut to this.
    evidence_seconds:
      type: integer
      minimum: 0
      maximum: 31622400
      default: 86400
      description: How long a run stays readable after its expires_at.
  fuzz:
    settings: {max_wait_seconds: 0}
    skip_checks:
      use_after_free: DELETE removes a run's mail, and its evidence stays readable.
  upstreams:
    mailpit:
      spec: mailpit.yaml
      operations: [search, getSource, deleteMessages]
      timeout: 5
  database:
    dialect: portable
    schema: schema.sql
    seed: seed.sql
    queries:
      add_run:
        sql: >-
          INSERT INTO email_runs (run_id, user_id, contract, fingerprints, keep_until)
          VALUES (:run_id, :user_id, :contract, :fingerprints, :keep_until)
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          contract: {$ref: '#/components/schemas/Contract'}
          fingerprints: {$ref: '#/components/schemas/Fingerprints'}
          keep_until: {$ref: '#/components/schemas/Time'}
      find_run:
        description: With its latest observation, in one statement so that the two agree.
        sql: >-
          SELECT r.contract, r.fingerprints, r.keep_until, r.ended_by, r.cleanup, o.observation
          FROM email_runs AS r
          LEFT JOIN email_observations AS o ON o.run_id = r.run_id AND o.attempt = r.attempts
          WHERE r.run_id = :run_id AND r.user_id = :user_id AND r.keep_until > :now
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          now: {$ref: '#/components/schemas/Time'}
        rows: one
        columns:
          contract: {$ref: '#/components/schemas/Contract'}
          fingerprints: {$ref: '#/components/schemas/Fingerprints'}
          keep_until: {$ref: '#/components/schemas/Time'}
          ended_by: {$ref: '#/components/schemas/EndedBy'}
          cleanup: {$ref: '#/components/schemas/Cleanup'}
          observation:
            anyOf: [{$ref: '#/components/schemas/Observation'}, {type: 'null'}]
      count_attempt:
        description: Locks the run until the transaction ends. No row means that the run has ended.
        sql: >-
          UPDATE email_runs SET attempts = attempts + 1
          WHERE run_id = :run_id AND user_id = :user_id AND ended_by IS NULL RETURNING attempts
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
        rows: one
        columns:
          attempts: {$ref: '#/components/schemas/Count'}
      end_run:
        sql: >-
          UPDATE email_runs SET ended_by = :ended_by
          WHERE run_id = :run_id AND user_id = :user_id AND ended_by IS NULL
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          ended_by: {$ref: '#/components/schemas/EndedBy'}
      retire_run:
        sql: >-
          UPDATE email_runs SET ended_by = coalesce(ended_by, 'retired'), cleanup = :cleanup
          WHERE run_id = :run_id AND user_id = :user_id
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          cleanup: {$ref: '#/components/schemas/Cleanup'}
      add_observation:
        sql: >-
          INSERT INTO email_observations (run_id, attempt, observation)
          VALUES ((SELECT run_id FROM email_runs WHERE run_id = :run_id AND user_id = :user_id),
            :attempt, :observation)
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          attempt: {$ref: '#/components/schemas/Count'}
          observation: {$ref: '#/components/schemas/Observation'}
      list_observations:
        sql: >-
          SELECT observation FROM email_observations JOIN email_runs USING (run_id)
          WHERE run_id = :run_id AND user_id = :user_id AND attempt <= :attempt ORDER BY attempt
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          attempt: {$ref: '#/components/schemas/Count'}
        rows: many
        columns:
          observation: {$ref: '#/components/schemas/Observation'}
      count_decision:
        description: No row means that the run has all the receipts that it may have.
        sql: >-
          UPDATE email_runs SET decisions = decisions + 1
          WHERE run_id = :run_id AND user_id = :user_id AND decisions < 200 RETURNING decisions
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
        rows: one
        columns:
          decisions: {$ref: '#/components/schemas/Count'}
      add_receipt:
        sql: >-
          INSERT INTO email_receipts (run_id, receipt_number, receipt)
          VALUES ((SELECT run_id FROM email_runs WHERE run_id = :run_id AND user_id = :user_id),
            :receipt_number, :receipt)
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
          receipt_number: {$ref: '#/components/schemas/Count'}
          receipt: {$ref: '#/components/schemas/Receipt'}
      list_receipts:
        sql: >-
          SELECT receipt FROM email_receipts JOIN email_runs USING (run_id)
          WHERE run_id = :run_id AND user_id = :user_id ORDER BY receipt_number
        params:
          run_id: {$ref: '#/components/schemas/RunId'}
          user_id: {type: string, x-from: user_id}
        rows: many
        columns:
          receipt: {$ref: '#/components/schemas/Receipt'}
      drop_old_runs:
        sql: >-
          DELETE FROM email_runs WHERE run_id IN
            (SELECT run_id FROM email_runs WHERE keep_until <= :now ORDER BY keep_until LIMIT 5)
        params:
          now: {$ref: '#/components/schemas/Time'}
      add_mailbox:
        sql: INSERT INTO email_mailboxes (recipient, sweep_at) VALUES (:recipient, :sweep_at)
        params:
          recipient: {$ref: '#/components/schemas/Recipient'}
          sweep_at: {$ref: '#/components/schemas/Time'}
      claim_old_mailboxes:
        description: Puts them off, so that other calls leave them alone and a failure is retried.
        sql: >-
          UPDATE email_mailboxes SET sweep_at = :retry_at
          WHERE sweep_at <= :now AND recipient IN
            (SELECT recipient FROM email_mailboxes WHERE sweep_at <= :now ORDER BY sweep_at LIMIT 5)
          RETURNING recipient
        params:
          now: {$ref: '#/components/schemas/Time'}
          retry_at: {$ref: '#/components/schemas/Time'}
        rows: many
        columns:
          recipient: {$ref: '#/components/schemas/Recipient'}
      drop_mailbox:
        sql: DELETE FROM email_mailboxes WHERE recipient = :recipient
        params:
          recipient: {$ref: '#/components/schemas/Recipient'}

paths:
  /runs:
    post:
      operationId: createRun
      summary: Start an email test
      description: >-
        Makes a new recipient address for one expected email. Call it before the action that sends
        the mail. Give the application the recipient as the address, and the run_id to repeat in an
        X-Run-Id header or in the body.
      x-timeout: 20
      x-idempotent: true
      x-effects:
        [add_run, add_mailbox, drop_old_runs, claim_old_mailboxes, drop_mailbox, mailpit.search,
         mailpit.deleteMessages]
      x-destructive: false  # It removes only runs and mail whose time is up.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewRun'}
            example:
              event: signup_verification
              expected_subject: Confirm your email address
              link_host: staging.shop.example
              link_path_prefix: /verify
      responses:
        '201':
          description: The contract of the new run.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Contract'}
          links:
            observe:
              operationId: observeRun
              parameters: {run_id: '$response.body#/run_id'}
            decide:
              operationId: recordDecision
              parameters: {run_id: '$response.body#/run_id'}
            read:
              operationId: getRun
              parameters: {run_id: '$response.body#/run_id'}
            reveal:
              operationId: revealLink
              parameters: {run_id: '$response.body#/run_id'}
            retire:
              operationId: retireRun
              parameters: {run_id: '$response.body#/run_id'}

  /runs/{run_id}:
    parameters:
      - $ref: '#/components/parameters/RunId'
    get:
      operationId: getRun
      summary: Read a run's history
      description: >-
        Returns what was expected, every observation and every decision. It does not look at the
        mailbox and uses no attempt.
      x-effects: [find_run, list_observations, list_receipts]
      responses:
        '200':
          description: The run.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Run'}
        '404': {$ref: '#/components/responses/NoSuchRun'}
    delete:
      operationId: retireRun
      summary: Clean up after a run
      description: >-
        Removes the run's mail and retires its recipient. Call it last. The result and the history
        stay readable, whether or not the mail could be removed. It is safe to repeat.
      x-timeout: 30
      x-effects:
        [find_run, retire_run, list_observations, list_receipts, mailpit.search,
         mailpit.deleteMessages]
      responses:
        '200':
          description: The run, retired. Its cleanup says whether the mail is gone.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Run'}
        '404': {$ref: '#/components/responses/NoSuchRun'}

  /runs/{run_id}/observations:
    parameters:
      - $ref: '#/components/parameters/RunId'
    post:
      operationId: observeRun
      summary: Look for the run's email
      description: >-
        Checks the mail in this run's mailbox against the contract, which uses one attempt. On
        pending or invalid you may call it again for the same run. found and expired are final, and
        further calls repeat them.
      x-timeout: 60
      x-effects:
        [find_run, count_attempt, add_observation, end_run, mailpit.search, mailpit.getSource]
      x-destructive: false  # Its updates only count the attempt and note the result.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewObservation'}
      responses:
        '200':
          description: What was seen. The fields are the same for every status.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Observation'}
        '404': {$ref: '#/components/responses/NoSuchRun'}

  /runs/{run_id}/decisions:
    parameters:
      - $ref: '#/components/parameters/RunId'
    post:
      operationId: recordDecision
      summary: Record what you do next
      description: >-
        Keeps a receipt of your decision with the evidence that it rests on. Call it after each
        observation. continue is refused unless an observation was found.
      x-idempotent: true
      x-effects: [find_run, count_decision, add_receipt]
      x-destructive: false  # Its update only numbers the receipt.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewDecision'}
            example: {decision: wait}
      responses:
        '201':
          description: The receipt.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Receipt'}
        '404': {$ref: '#/components/responses/NoSuchRun'}
        '409':
          description: There is no found evidence to continue on, or the run has 200 receipts.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Failure'}

  /runs/{run_id}/link:
    parameters:
      - $ref: '#/components/parameters/RunId'
    get:
      operationId: revealLink
      summary: Get the real link
      description: >-
        Reads the link of the found message from the provider, token included, so that an
        orchestrator can complete the flow. Never pass it to a model.
      x-agent: false
      x-effects: [find_run, mailpit.getSource]
      security:
        - bearer: [link]
      responses:
        '200':
          description: The link.
          headers:
            Cache-Control:
              required: true
              schema: {type: string, const: no-store}
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RealLink'}
        '404': {$ref: '#/components/responses/NoSuchRun'}
        '409':
          description: No observation has found the message.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Failure'}
        '410':
          description: The run is retired, or the provider no longer has the message.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Failure'}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}

  parameters:
    RunId:
      name: run_id
      in: path
      required: true
      description: The run_id that createRun returned.
      schema: {$ref: '#/components/schemas/RunId'}

  responses:
    NoSuchRun:
      description: This user has no run with that id, or its evidence has reached the end of its life.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}

  schemas:
    NewRun:
      type: object
      additionalProperties: false
      required: [event, expected_subject, link_host]
      properties:
        event: {$ref: '#/components/schemas/Event'}
        expected_subject:
          type: string
          description: >-
            The whole subject. Write {code} for varying text without spaces, as in "Code: {code}".
          minLength: 1
          maxLength: 200
          pattern: '^[^\x00-\x1f\x7f]*$'
        link_host: {$ref: '#/components/schemas/Host'}
        link_path_prefix:
          type: string
          description: >-
            The link's purpose, as whole segments at the start of its path: /verify fits
            /verify/abc and not /verify-later. Without it, any link to the host will do.
          maxLength: 200
          pattern: '^/([A-Za-z0-9_~-][A-Za-z0-9._~-]*(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*/?)?$'
          examples: [/verify]
        ttl_seconds:
          type: integer
          description: How long the mail may take to arrive.
          minimum: 1
          maximum: 3600
          default: 300
        max_attempts:
          type: integer
          description: How many observations the run may have.
          minimum: 1
          maximum: 100
          default: 10

    Contract:
      type: object
      description: What a run expects. It never changes.
      additionalProperties: false
      required:
        - run_id
        - mailbox_id
        - recipient
        - event
        - expected_subject
        - link_host
        - link_path_prefix
        - max_attempts
        - started_at
        - expires_at
      properties:
        run_id: {$ref: '#/components/schemas/RunId'}
        mailbox_id: {type: string, pattern: '^[0-9a-f]{32}$'}
        recipient: {$ref: '#/components/schemas/Recipient'}
        event: {$ref: '#/components/schemas/Event'}
        expected_subject: {type: string, description: 'As given, with only its plain words shown.'}
        link_host: {$ref: '#/components/schemas/Host'}
        link_path_prefix: {type: string, description: 'As given, with only its plain words shown.'}
        max_attempts: {$ref: '#/components/schemas/Count'}
        started_at: {$ref: '#/components/schemas/Time'}
        expires_at: {$ref: '#/components/schemas/Time'}

    Fingerprints:
      type: object
      description: Salted digests of the subject's pieces and the prefix's segments. Null is {code}.
      additionalProperties: false
      x-pii: true
      required: [salt, subject, path]
      properties:
        salt: {type: string}
        subject: {type: array, items: {type: [string, 'null']}}
        path: {type: array, items: {type: string}}

    NewObservation:
      type: object
      additionalProperties: false
      properties:
        wait_seconds:
          type: integer
          description: Keep looking for up to this long. The call returns as soon as the mail is found.
          minimum: 0
          maximum: 30
          default: 0
          x-pii: false

    Observation:
      type: object
      description: >-
        The checks are those of one message: the right one, or else the one that came closest.
        Without a message they are all false.
      additionalProperties: false
      required:
        - run_id
        - status
        - reason
        - ended_by
        - attempt
        - attempts_left
        - observed_at
        - messages_seen
        - message_id
        - received_at
        - recipient_matches
        - correlation_matches
        - received_in_time
        - subject_matches
        - link_matches
        - links
      properties:
        run_id: {$ref: '#/components/schemas/RunId'}
        status: {$ref: '#/components/schemas/Status'}
        reason: {$ref: '#/components/schemas/Reason'}
        ended_by: {$ref: '#/components/schemas/EndedBy'}
        attempt: {$ref: '#/components/schemas/Count'}
        attempts_left: {$ref: '#/components/schemas/Count'}
        observed_at: {$ref: '#/components/schemas/Time'}
        messages_seen:
          $ref: '#/components/schemas/Count'
          description: How many messages the run's mailbox held.
        message_id: {$ref: '#/components/schemas/MessageId'}
        received_at:
          type: [string, 'null']
          format: date-time
          description: When the provider received the message, whatever its Date header claims.
          x-pii: false
        recipient_matches: {type: boolean, description: It went to exactly this run's recipient.}
        correlation_matches: {type: boolean, description: It holds the run_id as a whole value.}
        received_in_time: {type: boolean, description: It came between started_at and expires_at.}
        subject_matches: {type: boolean, description: It has the expected subject.}
        link_matches: {type: boolean, description: One link has both the host and the purpose.}
        links:
          type: array
          description: The message's web links, matching ones first.
          maxItems: 10
          items: {$ref: '#/components/schemas/Link'}

    Link:
      type: object
      additionalProperties: false
      required: [url, host_matches, purpose_matches]
      properties:
        url:
          type: string
          description: The link, with all that the contract does not name redacted. It cannot be opened.
          examples: ['https://staging.shop.example/verify?[redacted]']
        host_matches: {type: boolean}
        purpose_matches: {type: boolean}

    NewDecision:
      type: object
      additionalProperties: false
      required: [decision]
      properties:
        decision: {$ref: '#/components/schemas/Decision'}
        basis: {$ref: '#/components/schemas/Basis'}

    Receipt:
      type: object
      description: A decision, with the state of the run when it was made.
      additionalProperties: false
      required: [run_id, number, decision, basis, decided_at, attempt, status, reason, message_id]
      properties:
        run_id: {$ref: '#/components/schemas/RunId'}
        number: {$ref: '#/components/schemas/Count'}
        decision: {$ref: '#/components/schemas/Decision'}
        basis: {$ref: '#/components/schemas/Basis'}
        decided_at: {$ref: '#/components/schemas/Time'}
        attempt:
          $ref: '#/components/schemas/Count'
          description: The latest observation at that time, or 0.
        status: {$ref: '#/components/schemas/Status'}
        reason: {$ref: '#/components/schemas/Reason'}
        message_id: {$ref: '#/components/schemas/MessageId'}

    Run:
      type: object
      additionalProperties: false
      required:
        - contract
        - status
        - reason
        - ended_by
        - attempts_left
        - cleanup
        - keep_until
        - observations
        - decisions
      properties:
        contract: {$ref: '#/components/schemas/Contract'}
        status: {$ref: '#/components/schemas/Status'}
        reason: {$ref: '#/components/schemas/Reason'}
        ended_by: {$ref: '#/components/schemas/EndedBy'}
        attempts_left:
          $ref: '#/components/schemas/Count'
          description: >-
            It is 1 for an expired run that nobody has observed since its time ran out. That last
            look can still find mail that came in time.
        cleanup: {$ref: '#/components/schemas/Cleanup'}
        keep_until: {$ref: '#/components/schemas/Time'}
        observations:
          type: array
          items: {$ref: '#/components/schemas/Observation'}
        decisions:
          type: array
          items: {$ref: '#/components/schemas/Receipt'}

    RealLink:
      type: object
      additionalProperties: false
      x-pii: true
      required: [url, alternatives]
      properties:
        url: {type: string, description: The first link with the expected host and purpose.}
        alternatives:
          type: array
          description: Any other such links.
          items: {type: string}

    Status:
      type: string
      description: >-
        found: a message passed every check. pending: no mail has been seen. invalid: only wrong
        mail has come, and the right one still may. expired: the run ended without the right mail.
      enum: [found, pending, expired, invalid]

    Reason:
      type: [string, 'null']
      description: >-
        Why the mail was not found; null if it was, or if nobody has looked. pending_delivery: the
        mailbox was empty. provider_timeout: the mailbox could not be read, so mail may be there.
        invalid_message: every message failed a check.
      enum: [pending_delivery, provider_timeout, invalid_message, null]

    EndedBy:
      type: [string, 'null']
      description: What ended the run, or null while it is open.
      enum: [message_found, time_ran_out, attempts_ran_out, retired, null]

    Cleanup:
      type: string
      description: incomplete means that the run is retired and its mail may still be there.
      enum: [not_requested, incomplete, done]

    Decision:
      type: string
      description: 'continue: go on with the test. wait: observe again. fail: stop.'
      enum: [continue, wait, fail]

    Basis:
      type: string
      description: What the decision rests on, if not on the latest observation.
      enum: [observation, application_error, time_budget, cancelled]
      default: observation

    RunId:
      type: string
      format: uuid
      x-pii: false
      examples: [3fa85f64-5717-4562-b3fc-2c963f66afa6]

    Recipient:
      type: string
      description: The address that the application must send to. Only this run has it.
      pattern: '^run-[0-9a-f]{32}@[a-z0-9.-]+$'
      examples: [run-00000000000000000000000000000000@email-test.example.com]

    Event:
      type: string
      description: Your name for what causes the mail.
      pattern: '^[A-Za-z][A-Za-z0-9_.:-]*$'
      maxLength: 64
      examples: [signup_verification]

    Host:
      type: string
      description: >-
        The host of the environment under test, with its port unless that is the scheme's default.
        Give an international name in its xn-- form.
      pattern: '^([A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*|\[[0-9A-Fa-f:]+\])(:[1-9][0-9]{0,4})?$'
      maxLength: 259
      examples: [staging.shop.example, 'localhost:8200']

    MessageId:
      type: [string, 'null']
      description: The provider's id for the message.
      x-pii: false

    Count: {type: integer, minimum: 0, x-pii: false}

    Time: {type: string, format: date-time, x-pii: false}

    Failure:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code:
          type: string
          enum: [run_not_found, no_evidence, too_many_decisions, mail_removed]
        message: {type: string, maxLength: 200}
