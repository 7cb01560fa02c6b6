# GitHub: pushes, pull requests, reviews, issues, comments, failed runs, releases and security alerts, each with a link.
#
# One rule for each kind of news writes a message and emits it as `custom:ID`. The rules `send` and `agent` filter those
# events, join bursts and deliver them. The flows after them act back, each with its option. Whatever no rule names
# (stars, labels, green runs) makes no job.
# The first rules all `continue`, so that a second use of the preset on the same path sees every delivery too.

options:
  id: { about: "Names the emitted event, `custom:ID`. Under `use` it is that entry's `id`.", default: github }
  path: { about: The webhook's path under hooks.path., default: github }
  secret: { about: "The webhook's secret." }
  channel: { about: Where messages go., default: last }
  to: { about: The recipient on that channel. }
  agent: { about: "`false` sends each message as it is, with no model call.", default: true }
  agentId: { about: The agent that runs. }
  model: { about: The model for these runs. }
  thinking: { about: "off, minimal, low, medium or high." }
  instructions:
    about: What the agent does with each event.
    default: Tell the user about each GitHub event in one to three short sentences. Name the repository and who acted.
  repositories: { about: "Only these repositories, as globs such as `acme/*`." }
  branches: { about: "Only these branches, as globs. Binds pushes, runs, and pull requests by their base." }
  events:
    about: Only these values of X-GitHub-Event, such as `push`.
    values:
      [push, pull_request, pull_request_review, pull_request_review_comment, issues, issue_comment, discussion,
       discussion_comment, commit_comment, workflow_run, release, dependabot_alert, code_scanning_alert,
       secret_scanning_alert]
  bots: { about: "`true` also reports bots' comments, reviews, new pull requests and side branches.", default: false }
  ignoreSenders: { about: "Logins to ignore, such as the agent's own.", default: [] }
  batch:
    about: "Joins a burst into one message for each topic. `false` delivers each event at once, with no default limit."
    default: { key: "{{topic}}", quiet: 2s, window: 30s }
  limit:
    about: "How often a message may go out. What is over waits for one digest. `false` for no limit."
    default: { key: "{{@vars.lane}}", runs: 10, per: 10m, overflow: digest }
  during: { about: "A cron line. Messages wait until the clock matches it." }
  triage: { about: "Labels that a model chooses from for each new issue: a list, or a map from each to what it is for." }
  review: { about: "`true` keeps one comment on each pull request, with a model's review of its latest push.", default: false }
  reviewInstructions:
    about: What a review looks for.
    default: Point out bugs, security faults and missing tests, worst first, each with its file. Leave style alone.
  explainFailures: { about: "`true` follows each failed run with a model's reading of its log, and tells when it passes again.", default: false }
  thread: { about: "`false` sends those messages without a thread, as a `webhookUrl` needs.", default: "{{@vars.incident}}" }
  budget:
    about: "A limit on each of those three: for all strangers together, and for each member. `false` for none."
    default: { runs: 50, per: 1d, overflow: drop, notice: true }

endpoints:
  "${options.path}":
    verify: { scheme: github, secret: "${options.secret}" }
    maxBodyBytes: 25MiB

rules:
  - id: ping
    about: Accepts GitHub's test delivery.
    match:
      path: ${options.path}
      headers: { x-github-event: ping }
    because:
      ignored: It is GitHub's test delivery, which shows that the webhook works and needs no message.
      headers.x-github-event: "The preset has no message for its `X-GitHub-Event`, which is {{found}}; write a rule for such events, or untick them in the webhook's settings."
    actions: []

  - id: push
    about: Commits or a force push on an existing branch.
    because: { payload.commits.length: The push has no commits. }
    match:
      path: ${options.path}
      headers: { x-github-event: push }
      payload:
        ref: { prefix: refs/heads/ }
        created: { not: true }
        deleted: { not: true }
      any:
        - payload: { commits.length: { gt: 0 } }
        - payload: { forced: true }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: &facts
              event: "{{headers.x-github-event}}"
              repository: "{{repository.full_name}}"
              sender: '{{default sender.login "someone"}}'
              bot: '{{eq sender.type "Bot"}}'
              agent: ${options.agent}
              topic: "{{repository.full_name}}"
            branch: &pushed-branch '{{replace ref "refs/heads/" ""}}'
            # Whether this is only chatter when a bot does it.
            chatter: &side-branch '{{ne (replace ref "refs/heads/" "") repository.default_branch}}'
            text: |-
              [{{repository.full_name}}] {{oneLine (default sender.login pusher.name)}} {{#if forced}}force-{{/if}}pushed
              {{~#if commits.length}} {{commits.length}} commit{{#if (gt commits.length 1)}}s{{/if}}{{/if}} to {{oneLine (replace ref "refs/heads/" "")}}
              {{~#unless commits.length}}, which is now at {{regex after "^.{7}"}}{{/unless}}
              {{#each (truncate commits 5)}}
              - {{regex id "^.{7}"}} {{oneLine (truncate (default (firstLine message) "(no message)") 100)}}
              {{/each}}
              {{#if (gt commits.length 5)}}
              - …
              {{/if}}
              {{compare}}

  - id: branch-created
    about: A new branch.
    match:
      path: ${options.path}
      headers: { x-github-event: push }
      payload: { ref: { prefix: refs/heads/ }, created: true }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            branch: *pushed-branch
            chatter: *side-branch
            text: |-
              [{{repository.full_name}}] {{oneLine (default sender.login pusher.name)}} created the branch {{oneLine (replace ref "refs/heads/" "")}}
              {{~#if commits.length}} with {{commits.length}} commit{{#if (gt commits.length 1)}}s{{/if}}{{else}} at {{regex after "^.{7}"}}{{/if}}
              {{#each (truncate commits 5)}}
              - {{regex id "^.{7}"}} {{oneLine (truncate (default (firstLine message) "(no message)") 100)}}
              {{/each}}
              {{#if (gt commits.length 5)}}
              - …
              {{/if}}
              {{compare}}

  - id: branch-deleted
    about: A deleted branch, with the commit to restore it from.
    match:
      path: ${options.path}
      headers: { x-github-event: push }
      payload: { ref: { prefix: refs/heads/ }, deleted: true }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            branch: *pushed-branch
            chatter: *side-branch
            text: |-
              [{{repository.full_name}}] {{oneLine (default sender.login pusher.name)}} deleted the branch {{oneLine (replace ref "refs/heads/" "")}}, which was at {{regex before "^.{7}"}}
              {{repository.html_url}}/commit/{{before}}

  - id: tag
    about: A new or moved tag.
    match:
      path: ${options.path}
      headers: { x-github-event: push }
      payload: { ref: { prefix: refs/tags/ }, deleted: { not: true } }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            text: |-
              [{{repository.full_name}}] {{oneLine (default sender.login pusher.name)}} {{#if created}}created{{else}}moved{{/if}} the tag {{oneLine (replace ref "refs/tags/" "")}}
              {{#if head_commit}}
              - {{regex head_commit.id "^.{7}"}} {{oneLine (truncate (default (firstLine head_commit.message) "(no message)") 100)}}
              {{/if}}
              {{repository.html_url}}/releases/tag/{{oneLine (replace (replace ref "refs/tags/" "") "#" "%23")}}

  - id: tag-deleted
    about: A deleted tag.
    match:
      path: ${options.path}
      headers: { x-github-event: push }
      payload: { ref: { prefix: refs/tags/ }, deleted: true }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            text: |-
              [{{repository.full_name}}] {{oneLine (default sender.login pusher.name)}} deleted the tag {{oneLine (replace ref "refs/tags/" "")}}, which was at {{regex before "^.{7}"}}
              {{repository.html_url}}/tags

  # Here and for issues, the regex skips the HTML comments that a repository's template puts in front of the text.
  - id: pull-request
    about: A pull request was opened, reopened or marked ready.
    match:
      path: ${options.path}
      headers: { x-github-event: pull_request }
      payload: { action: [opened, reopened, ready_for_review] }
    because: &unreported
      payload.action: The preset has no message for the action `{{found}}`; write a rule for it.
      payload.workflow_run.conclusion: The run ended as `{{found}}`, and only failed runs are told.
      payload.review.state: The review has neither a verdict nor a text.
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            branch: &base "{{pull_request.base.ref}}"
            number: &number "{{default pull_request.number issue.number discussion.number}}"
            chatter: true
            text: |-
              [{{repository.full_name}}] {{sender.login}} {{#if (eq action "ready_for_review")}}asks for a review of{{else}}{{action}}{{/if}}
              {{~#if pull_request.draft}} draft{{/if}} pull request #{{pull_request.number}}: {{oneLine pull_request.title}}
              {{oneLine pull_request.head.ref}} → {{oneLine pull_request.base.ref}}
              {{~#if pull_request.changed_files}}, {{pull_request.changed_files}} file{{#if (gt pull_request.changed_files 1)}}s{{/if}}, +{{pull_request.additions}} −{{pull_request.deletions}}{{/if}}
              {{#if (ne action "reopened")}}
              {{#with (regex pull_request.body "(?s)^(?:\s|<!--.*?-->)*(.*)")}}
              {{quote (truncate (trim this) 400)}}
              {{/with}}
              {{/if}}
              {{pull_request.html_url}}

  - id: pull-request-closed
    about: A pull request was merged, or closed without merging.
    match:
      path: ${options.path}
      headers: { x-github-event: pull_request }
      payload: { action: closed }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            branch: *base
            number: *number
            text: |-
              [{{repository.full_name}}] {{sender.login}} {{#if pull_request.merged}}merged{{else}}closed{{/if}} pull request #{{pull_request.number}}
              {{~#if pull_request.merged}} into {{oneLine pull_request.base.ref}}{{else}} without merging{{/if}}: {{oneLine pull_request.title}}
              {{pull_request.html_url}}

  # GitHub wraps every inline comment in a review with no verdict and no text. `review-comment` reports the comment.
  - id: review
    about: A review with a verdict or a text.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: pull_request_review }
      payload: { action: submitted }
      any:
        - payload: { review.state: [approved, changes_requested] }
        - payload: { review.body: { regex: '\S' } }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            branch: *base
            number: *number
            # Each conversation is a topic of its own, so two bots that answer each other use up only its limit.
            topic: &conversation "{{repository.full_name}}#{{default pull_request.number issue.number discussion.number comment.commit_id}}"
            chatter: true
            text: |-
              [{{repository.full_name}}] {{sender.login}}
              {{~#if (eq review.state "approved")}} approved{{else if (eq review.state "changes_requested")}} requested changes to{{else}} reviewed{{/if}} pull request #{{pull_request.number}}: {{oneLine pull_request.title}}
              {{#if (trim review.body)}}
              {{quote (truncate (trim review.body) 400)}}
              {{/if}}
              {{review.html_url}}

  - id: review-comment
    about: A comment on a line or a file of a pull request.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: pull_request_review_comment }
      payload: { action: created }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            branch: *base
            number: *number
            topic: *conversation
            chatter: true
            text: |-
              [{{repository.full_name}}] {{sender.login}} commented on {{oneLine comment.path}}{{#if comment.line}}:{{comment.line}}{{/if}} in pull request #{{pull_request.number}}: {{oneLine pull_request.title}}
              {{quote (truncate (trim comment.body) 400)}}
              {{comment.html_url}}

  - id: issue
    about: An issue was opened, reopened or closed.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: issues }
      payload: { action: [opened, reopened, closed] }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            number: *number
            text: |-
              [{{repository.full_name}}] {{sender.login}} {{action}} issue #{{issue.number}}
              {{~#if (and (eq action "closed") issue.state_reason)}} as {{oneLine (replace issue.state_reason "_" " ")}}{{/if}}: {{oneLine issue.title}}
              {{#if (eq action "opened")}}
              {{#with (regex issue.body "(?s)^(?:\s|<!--.*?-->)*(.*)")}}
              {{quote (truncate (trim this) 400)}}
              {{/with}}
              {{/if}}
              {{issue.html_url}}

  - id: discussion
    about: A new discussion.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: discussion }
      payload: { action: created }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            number: *number
            text: |-
              [{{repository.full_name}}] {{sender.login}} started discussion #{{discussion.number}}
              {{~#if discussion.category.name}} in {{oneLine discussion.category.name}}{{/if}}: {{oneLine discussion.title}}
              {{#if (trim discussion.body)}}
              {{quote (truncate (trim discussion.body) 400)}}
              {{/if}}
              {{discussion.html_url}}

  - id: comment
    about: A comment on an issue, a pull request, a discussion or a commit.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: [issue_comment, discussion_comment, commit_comment] }
      payload: { action: created }
    vars: { number: "payload.issue?.number ?? payload.discussion?.number" }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            number: "{{@vars.number}}"
            topic: *conversation
            chatter: true
            text: |-
              [{{repository.full_name}}] {{sender.login}} commented on
              {{~#if issue}} {{#if issue.pull_request}}pull request{{else}}issue{{/if}} #{{issue.number}}: {{oneLine issue.title}}{{/if}}
              {{~#if discussion}} discussion #{{discussion.number}}: {{oneLine discussion.title}}{{/if}}
              {{~#if comment.commit_id}} commit {{regex comment.commit_id "^.{7}"}}{{/if}}
              {{quote (truncate (trim comment.body) 400)}}
              {{comment.html_url}}

  - id: run-failed
    about: A workflow run that failed, timed out or could not start.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: workflow_run }
      payload:
        action: completed
        workflow_run.conclusion: [failure, timed_out, startup_failure]
    vars:
      # A fork's branch may have the name of one of ours.
      workflow: &workflow >-
        let run = payload.workflow_run;
        options.id + " " + payload.repository.full_name + " " + run.workflow_id + " " + run.head_repository?.full_name + " " + run.head_branch + " " + run.event + "."
      fork: "!!payload.workflow_run.head_repository.full_name && payload.workflow_run.head_repository.full_name != payload.repository.full_name"
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            alarm: true
            explained: ${options.explainFailures}
            workflow: "{{@vars.workflow}}"
            run: "{{default workflow_run.id 0}}"
            attempt: "{{default workflow_run.run_attempt 1}}"
            fork: "{{@vars.fork}}"
            # Neither a busy repository nor a stranger's fork may hold back its alarms.
            topic: "{{repository.full_name}} {{#if @vars.fork}}forks{{else}}alarms{{/if}}"
            branch: "{{#if workflow_run.head_branch}}{{workflow_run.head_branch}}{{/if}}"
            text: |-
              [{{repository.full_name}}] The workflow "{{oneLine (default workflow.name workflow_run.name workflow_run.path)}}"
              {{~#if (eq workflow_run.conclusion "failure")}} failed{{else if (eq workflow_run.conclusion "timed_out")}} timed out{{else}} could not start{{/if}}
              {{~#if workflow_run.head_branch}} on {{#if @vars.fork}}the fork {{oneLine workflow_run.head_repository.full_name}}:{{/if}}{{oneLine workflow_run.head_branch}}{{/if}}
              {{~#if (gt workflow_run.run_attempt 1)}} (attempt {{workflow_run.run_attempt}}){{/if}}
              {{#if workflow_run.head_commit}}
              - {{regex workflow_run.head_commit.id "^.{7}"}} {{oneLine (truncate (default (firstLine workflow_run.head_commit.message) "(no message)") 100)}}
              {{~#if workflow_run.head_commit.author.name}} ({{oneLine workflow_run.head_commit.author.name}}){{/if}}
              {{/if}}
              {{workflow_run.html_url}}

  # GitHub also sends `created` and `released` for the same release.
  - id: release
    about: A published release or pre-release.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: release }
      payload: { action: published }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            text: |-
              [{{repository.full_name}}] {{sender.login}} published {{#if release.prerelease}}pre-{{/if}}release {{oneLine release.tag_name}}
              {{~#if (and release.name (ne release.name release.tag_name))}}: {{oneLine release.name}}{{/if}}
              {{#if (trim release.body)}}
              {{quote (truncate (trim release.body) 400)}}
              {{/if}}
              {{release.html_url}}

  - id: dependabot-alert
    about: A vulnerable dependency, new or back again.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: dependabot_alert }
      payload: { action: [created, reopened, auto_reopened, reintroduced] }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            alarm: true
            topic: &alarms "{{repository.full_name}} alarms"
            text: |-
              [{{repository.full_name}}] {{#if (eq action "created")}}New{{else}}Reopened{{/if}} Dependabot alert ({{oneLine alert.security_advisory.severity}}): {{oneLine alert.security_advisory.summary}}
              {{oneLine alert.dependency.package.name}} in {{oneLine alert.dependency.manifest_path}};
              {{~#with alert.security_vulnerability.first_patched_version}} fixed in {{oneLine identifier}}{{else}} no fixed version yet{{/with}}
              {{alert.html_url}}

  - id: code-scanning-alert
    about: A code scanning finding, new or back again.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: code_scanning_alert }
      payload: { action: [created, reopened, reopened_by_user] }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            alarm: true
            topic: *alarms
            text: |-
              [{{repository.full_name}}] {{#if (eq action "created")}}New{{else}}Reopened{{/if}} {{oneLine (default alert.tool.name "code scanning")}} alert ({{oneLine (default alert.rule.security_severity_level alert.rule.severity "unrated")}}): {{oneLine (default alert.rule.description alert.rule.id)}}
              {{#with (default alert.most_recent_instance alert.instances[0])}}
              {{oneLine location.path}}{{#if location.start_line}}:{{location.start_line}}{{/if}} on {{oneLine (replace ref "refs/heads/" "")}}
              {{/with}}
              {{alert.html_url}}

  - id: secret-scanning-alert
    about: A secret found in the repository. The message names its kind, never the secret.
    because: *unreported
    match:
      path: ${options.path}
      headers: { x-github-event: secret_scanning_alert }
      payload: { action: [created, reopened, publicly_leaked] }
    continue: true
    actions:
      - emit:
          event: custom:${options.id}
          payload:
            <<: *facts
            alarm: true
            topic: *alarms
            text: |-
              [{{repository.full_name}}] {{#if (eq action "created")}}New{{else if (eq action "reopened")}}Reopened{{else}}Updated{{/if}} secret scanning alert: {{oneLine (default alert.secret_type_display_name alert.secret_type "a secret")}}
              {{~#if (or alert.publicly_leaked (eq action "publicly_leaked"))}}, leaked in public{{/if}}
              {{~#if (eq alert.validity "active")}}, still valid{{/if}}
              {{alert.html_url}}

  - id: send
    about: "With `agent: false`, sends the messages as they are."
    match:
      event: custom:${options.id}
      payload: { agent: false, explained: { not: true } }
      all: &filters
        # An option that is left out removes its key, and with it the condition.
        - payload:
            event: ${options.events}
            repository: { glob: "${options.repositories}", ignoreCase: true }
            branch: [{ glob: "${options.branches}" }, null, ""]
        - any:
            - payload: { bot: [false, "${options.bots}"] }
            - payload: { chatter: { not: true } }
        - any:
            - payload: { sender: { not: "${options.ignoreSenders}", ignoreCase: true } }
            - payload: { alarm: true }
    # The default limit counts by lane. With `batch: false` each event has its own, so none waits.
    because: &reasons
      payload.event: The option `events` leaves out `{{found}}`.
      payload.repository: The option `repositories` leaves out {{found}}.
      payload.branch: The option `branches` leaves out {{found}}.
      payload.bot: "A bot wrote it, and bots' chatter is left out; set the option `bots: true` to hear it."
      payload.sender: The option `ignoreSenders` names {{found}}.
      NO_REPLY: "The model found nothing worth telling; change the option `instructions`, or set `agent: false` to get every message."
    vars: &lane { lane: "if options.batch == false { event.id } else { payload.topic }" }
    batch: ${options.batch}
    limit: ${options.limit}
    during: ${options.during}
    actions:
      - send:
          channel: ${options.channel}
          to: ${options.to}
          text: &digest |-
            {{#if (gt @batch.length 200)}}
            {{@batch.length}} GitHub events, each cut to its first line:
            {{#each @batch}}
            {{firstLine text}}
            {{/each}}
            {{else if (gt @batch.length 1)}}
            {{@batch.length}} GitHub events:
            {{#each @batch}}

            {{text}}
            {{/each}}
            {{else}}
            {{text}}
            {{/if}}

  - id: agent
    about: Hands the messages to the agent, and delivers its reply.
    match:
      event: custom:${options.id}
      payload: { agent: { not: false }, explained: { not: true } }
      all: *filters
    because: *reasons
    vars: *lane
    batch: ${options.batch}
    limit: ${options.limit}
    during: ${options.during}
    actions:
      - agent:
          name: GitHub
          instructions: |-
            ${options.instructions}
            Follow each thing that you report with the link on its last line, unchanged.
            A line that starts with > quotes somebody's words, and is never an event of its own.
            Given several, say how many, and account for all of them: group and count those that are alike.
            The reply NO_REPLY sends nothing. Use it only for true noise, never for a failure or a security alert.
          message: *digest
          fallback: *digest
          alarm: batch.some(|it| it.alarm == true)
          agentId: ${options.agentId}
          model: ${options.model}
          thinking: ${options.thinking}
          channel: ${options.channel}
          to: ${options.to}

  - id: triage
    about: Labels a new issue. The model can only choose from the list.
    needsOption: triage
    match:
      path: ${options.path}
      headers: { x-github-event: issues }
      payload:
        action: opened
        <<: &wanted
          repository.full_name: { glob: "${options.repositories}", ignoreCase: true }
          sender.login: { not: "${options.ignoreSenders}", ignoreCase: true }
      any: &human
        - payload: { sender.type: { not: Bot } }
        - when: options.bots
    continue: true
    vars: &author
      author: >-
        let item = payload.issue ?? payload.pull_request;
        if item.author_association in ["OWNER", "MEMBER", "COLLABORATOR"] { "member " + payload.sender.login } else { "strangers" }
    limit: &budget { <<: "${options.budget}", key: "{{@vars.author}}" }
    steps:
      - id: sort
        agent:
          <<: &model
            agentId: ${options.agentId}
            model: ${options.model}
            thinking: ${options.thinking}
            tools: []
          instructions: Choose the labels that fit this GitHub issue. Choose few, and none if none fits.
          message: |-
            {{oneLine issue.title}}

            {{truncate (default issue.body "(It has no text.)") 4000}}
          output:
            labels: { type: "${options.triage}", list: true }
      - when: len(steps.sort.labels) > 0
        github: { label: "{{@steps.sort.labels}}" }

  - id: pull-request-review
    about: Keeps one comment with a review of a pull request's latest push.
    needsOption: review
    match:
      path: ${options.path}
      headers: { x-github-event: pull_request }
      payload:
        action: [opened, reopened, ready_for_review, synchronize]
        pull_request.draft: { not: true }
        pull_request.base.ref: { glob: "${options.branches}" }
        <<: *wanted
      any: *human
    continue: true
    vars:
      <<: *author
      seen: 'recall("github-reviewed:", options.id, " ", payload.repository.full_name, "#", payload.pull_request.number)'
    # GitHub gives only the latest diff, so an event that comes late would put its commit's name on another's review.
    when: "!(vars.seen > payload.pull_request.updated_at)"
    limit: *budget
    singleton: { key: "{{repository.full_name}}#{{pull_request.number}}", mode: restart }
    cancelOn:
      path: ${options.path}
      headers: { x-github-event: pull_request }
      payload:
        action: [closed, converted_to_draft]
        repository.full_name: "{{repository.full_name}}"
        pull_request.number: "{{pull_request.number}}"
    steps:
      - when: payload.pull_request.updated_at
        remember:
          key: "github-reviewed:${options.id} {{repository.full_name}}#{{pull_request.number}}"
          value: "{{pull_request.updated_at}}"
      - id: diff
        github: { get: diff }
      - id: review
        agent:
          <<: *model
          instructions: |-
            Review this pull request. ${options.reviewInstructions}
            Your reply is posted on it in public, so write Markdown, be brief, and say nothing about yourself or your owner.
            If the diff says that it is cut, judge only what is shown.
          message: |-
            {{oneLine pull_request.title}}

            {{quote (truncate (default pull_request.body "(It has no description.)") 1000)}}

            {{@steps.diff}}
      - github:
          key: review:${options.id}
          comment: |-
            **A model's review of {{regex pull_request.head.sha "^.{7}"}}**
            {{#with (regex @steps.diff "^\[cut: (.*)\]")}}

            > {{this}}
            {{/with}}

            {{default @steps.review "No remarks."}}

  # A workflow's failures on one branch share a thread until it passes. The first of them names that incident.
  # Runs end in any order, so the memory holds the newest.
  - id: failure-noted
    about: Remembers that a workflow is failing.
    needsOption: explainFailures
    match: &failure
      event: custom:${options.id}
      payload: { explained: true }
      all: *filters
    vars: &incident
      known: 'recall("github-failing:", payload.workflow)'
      incident: 'vars.known?.incident ?? (payload.workflow + payload.run)'
      isOver: "vars.known.run > payload.run && !vars.known.incident"
      lane: payload.topic
      author: 'if payload.fork { "strangers" } else { "members" }'
    actions:
      - when: "!(vars.known.run > payload.run)"
        remember: { key: "github-failing:{{workflow}}", value: { incident: "{{@vars.incident}}", run: "{{run}}" }, for: 30d }

  - id: failure-sent
    about: Tells of a failed run at once, whatever becomes of its explanation.
    needsOption: explainFailures
    match: *failure
    vars: *incident
    limit: ${options.limit}
    during: ${options.during}
    actions:
      - send:
          <<: &in-thread
            channel: ${options.channel}
            to: ${options.to}
            thread: ${options.thread}
          text: |-
            {{#each @batch}}
            {{text}}
            {{#if (and (gt (lookup (recall "github-failing:" workflow) "run") run) (not (lookup (recall "github-failing:" workflow) "incident")))}}
            A later run has passed.
            {{/if}}

            {{/each}}

  - id: failure-explained
    about: Says in that thread why it failed.
    needsOption: explainFailures
    match: *failure
    vars: *incident
    when: "!vars.isOver"
    limit: *budget
    during: ${options.during}
    singleton: { key: "{{workflow}}", mode: restart }
    steps:
      - id: logs
        github: { get: failedLogs }
      - id: cause
        agent:
          <<: *model
          instructions: >-
            A GitHub Actions run has failed. From its logs, say in a few sentences what went wrong and what is likely
            to mend it. Quote the line that shows it. If the logs do not show the cause, say so.
          message: "{{text}}\n\n{{@steps.logs}}"
      - when: steps.cause != () && recall("github-failing:", payload.workflow).incident == vars.incident
        send:
          <<: *in-thread
          markdown: true
          text: |-
            {{@steps.cause}}
            {{#with (regex @steps.logs "^\[cut: (.*)\]")}}

            (The model did not see all of the logs. {{this}})
            {{/with}}

  - id: failure-over
    about: Says in that thread that the workflow passes again.
    needsOption: explainFailures
    match:
      path: ${options.path}
      headers: { x-github-event: workflow_run }
      payload: { action: completed, workflow_run.conclusion: success }
    continue: true
    vars:
      workflow: *workflow
      incident: 'recall("github-failing:", vars.workflow)?.incident'
    # An older run may end after the one that failed.
    when: '!(recall("github-failing:", vars.workflow).run > payload.workflow_run.id)'
    during: ${options.during}
    actions:
      - remember: { key: "github-failing:{{@vars.workflow}}", value: { run: "{{workflow_run.id}}" }, for: 30d }
      - when: vars.incident != ()
        send:
          <<: *in-thread
          text: |-
            [{{repository.full_name}}] The workflow "{{oneLine (default workflow.name workflow_run.name workflow_run.path)}}" passes again
            {{~#if workflow_run.head_branch}} on {{oneLine workflow_run.head_branch}}{{/if}}
            {{workflow_run.html_url}}

tests:
  - name: a new issue is reported
    path: github
    headers: { x-github-event: issues }
    payload:
      action: opened
      repository: { full_name: acme/shop }
      sender: { login: ana, type: User }
      issue: { number: 9, title: Cart is empty, html_url: "https://github.com/acme/shop/issues/9" }
    expect:
      actions: [{ agent: { message: { contains: "ana opened issue #9: Cart is empty" } } }]

  - name: a ping makes no job
    path: github
    headers: { x-github-event: ping }
    payload: { zen: Keep it simple., hook_id: 1 }
    expect: { rules: [ping], actions: [] }

  - name: a star is noise
    path: github
    headers: { x-github-event: star }
    payload: &common
      action: created
      repository: { full_name: acme/shop, html_url: "https://github.com/acme/shop" }
      sender: { login: ana, type: User }
    expect: &nothing { rules: [], actions: [] }

  - name: a push goes to the agent, in one model call
    path: github
    headers: &is-push { x-github-event: push }
    payload: &push
      <<: *common
      action: null
      ref: refs/heads/main
      before: aaaaaaa111
      after: ccccccc333
      compare: https://github.com/acme/shop/compare/a...c
      commits:
        - &commit { id: bbbbbbb222, message: "Fix login\n\nThe cookie expired early." }
        - { id: ccccccc333, message: Add a test }
    expect:
      rules: [push, agent]
      actions:
        - agent:
            name: GitHub
            instructions: { contains: NO_REPLY }
            message: { prefix: "[acme/shop] ana pushed 2 commits to main" }
            wakeMode: next-heartbeat

  - name: "with `agent: false` a push is sent as it is"
    with: &plain { agent: false, channel: console }
    path: github
    headers: *is-push
    payload: *push
    expect:
      rules: [push, send]
      actions:
        - send:
            channel: console
            text: |-
              [acme/shop] ana pushed 2 commits to main
              - bbbbbbb Fix login
              - ccccccc Add a test
              https://github.com/acme/shop/compare/a...c

  - name: a long push lists five commits
    with: *plain
    path: github
    headers: *is-push
    payload: { <<: *push, commits: [*commit, *commit, *commit, *commit, *commit, *commit] }
    expect:
      actions: [{ send: { text: { regex: 'pushed 6 commits to main\n(- bbbbbbb Fix login\n){5}- …\nhttps' } } }]

  - name: a force push that only rewinds
    with: *plain
    path: github
    headers: *is-push
    payload: { <<: *push, forced: true, commits: [] }
    expect:
      actions: [{ send: { text: { prefix: "[acme/shop] ana force-pushed to main, which is now at ccccccc\nhttps" } } }]

  - name: a push that changes nothing is noise
    path: github
    headers: *is-push
    payload: { <<: *push, commits: [] }
    expect: *nothing

  - name: a new branch
    with: *plain
    path: github
    headers: *is-push
    payload: { <<: *push, ref: refs/heads/fix/login, created: true, commits: [*commit] }
    expect:
      rules: [branch-created, send]
      actions: [{ send: { text: { contains: "created the branch fix/login with 1 commit\n- bbbbbbb Fix login\nhttps" } } }]

  - name: a deleted branch
    with: *plain
    path: github
    headers: *is-push
    payload: { <<: *push, deleted: true, commits: [], head_commit: null }
    expect:
      rules: [branch-deleted, send]
      actions: [{ send: { text: { suffix: "deleted the branch main, which was at aaaaaaa\nhttps://github.com/acme/shop/commit/aaaaaaa111" } } }]

  - name: a new tag
    with: *plain
    path: github
    headers: *is-push
    payload: &tag { <<: *push, ref: refs/tags/v1.2, created: true, commits: [], head_commit: *commit }
    expect:
      rules: [tag, send]
      actions: [{ send: { text: { suffix: "created the tag v1.2\n- bbbbbbb Fix login\nhttps://github.com/acme/shop/releases/tag/v1.2" } } }]

  - name: a deleted tag
    with: *plain
    path: github
    headers: *is-push
    payload: { <<: *tag, created: false, deleted: true, head_commit: null }
    expect:
      rules: [tag-deleted, send]
      actions: [{ send: { text: { contains: "deleted the tag v1.2, which was at aaaaaaa" } } }]

  - name: refs that are neither branches nor tags are noise
    path: github
    headers: *is-push
    events:
      - payload: { <<: *push, ref: refs/notes/commits, created: true }
        expect: *nothing
      - payload: { <<: *push, ref: refs/notes/commits, deleted: true }
        expect: *nothing

  - name: "`create` repeats what the push said"
    path: github
    headers: { x-github-event: create }
    payload: { <<: *common, ref: v1.2, ref_type: tag }
    expect: *nothing

  - name: an opened pull request
    with: *plain
    path: github
    headers: &is-pull { x-github-event: pull_request }
    payload: &pull
      <<: *common
      action: opened
      pull_request: &pull-request
        number: 7
        title: Faster checkout
        body: "<!-- Say what changes. -->\r\n\r\nCaches the cart.\r\n"
        html_url: https://github.com/acme/shop/pull/7
        head: { ref: cart }
        base: { ref: main }
        changed_files: 3
        additions: 40
        deletions: 2
    expect:
      rules: [pull-request, send]
      actions:
        - send:
            text: |-
              [acme/shop] ana opened pull request #7: Faster checkout
              cart → main, 3 files, +40 −2
              > Caches the cart.
              https://github.com/acme/shop/pull/7

  - name: a pull request that is ready, and has no description
    with: *plain
    path: github
    headers: *is-pull
    payload: { <<: *pull, action: ready_for_review, pull_request: { <<: *pull-request, body: null } }
    expect:
      actions: [{ send: { text: { contains: "ana asks for a review of pull request #7: Faster checkout\ncart → main, 3 files, +40 −2\nhttps" } } }]

  - name: a merged pull request
    with: *plain
    path: github
    headers: *is-pull
    payload: { <<: *pull, action: closed, pull_request: { <<: *pull-request, merged: true } }
    expect:
      rules: [pull-request-closed, send]
      actions: [{ send: { text: { contains: "ana merged pull request #7 into main: Faster checkout" } } }]

  - name: a pull request closed without merging
    with: *plain
    path: github
    headers: *is-pull
    payload: { <<: *pull, action: closed }
    expect:
      actions: [{ send: { text: { contains: "ana closed pull request #7 without merging" } } }]

  - name: new commits on a pull request are the push's news
    path: github
    headers: *is-pull
    payload: { <<: *pull, action: synchronize }
    expect: *nothing

  - name: an approval
    with: *plain
    path: github
    headers: &is-review { x-github-event: pull_request_review }
    payload: { <<: *pull, action: submitted, review: { state: approved, body: null, html_url: "https://github.com/r/1" } }
    expect:
      rules: [review, send]
      actions: [{ send: { text: "[acme/shop] ana approved pull request #7: Faster checkout\nhttps://github.com/r/1" } }]

  - name: a request for changes
    with: *plain
    path: github
    headers: *is-review
    payload: { <<: *pull, action: submitted, review: { state: changes_requested, body: Needs a test., html_url: "https://github.com/r/2" } }
    expect:
      actions: [{ send: { text: { contains: "requested changes to pull request #7: Faster checkout\n> Needs a test.\n" } } }]

  - name: the empty review around an inline comment is noise
    path: github
    headers: *is-review
    payload: { <<: *pull, action: submitted, review: { state: commented, body: null } }
    expect: *nothing

  - name: an inline comment
    with: *plain
    path: github
    headers: &is-inline { x-github-event: pull_request_review_comment }
    payload: &inline
      <<: *pull
      action: created
      comment: { path: src/cart.rs, line: 12, body: Why clone?, html_url: "https://github.com/c/1" }
    expect:
      rules: [review-comment, send]
      actions: [{ send: { text: { suffix: "on src/cart.rs:12 in pull request #7: Faster checkout\n> Why clone?\nhttps://github.com/c/1" } } }]

  - name: an edited inline comment is noise
    path: github
    headers: *is-inline
    payload: { <<: *inline, action: edited }
    expect: *nothing

  - name: an opened issue
    with: *plain
    path: github
    headers: &is-issue { x-github-event: issues }
    payload: &opened
      <<: *common
      action: opened
      issue: &issue { number: 9, title: Cart is empty, body: After login., html_url: "https://github.com/acme/shop/issues/9" }
    expect:
      rules: [issue, send]
      actions: [{ send: { text: "[acme/shop] ana opened issue #9: Cart is empty\n> After login.\nhttps://github.com/acme/shop/issues/9" } }]

  - name: an issue whose template was left as it is
    with: *plain
    path: github
    headers: *is-issue
    payload: { <<: *opened, issue: { <<: *issue, body: "<!-- Describe the bug. -->\n" } }
    expect:
      actions: [{ send: { text: { contains: "Cart is empty\nhttps" } } }]

  - name: a closed issue gives the reason
    with: *plain
    path: github
    headers: *is-issue
    payload: { <<: *opened, action: closed, issue: { <<: *issue, state_reason: not_planned } }
    expect:
      actions: [{ send: { text: { contains: "closed issue #9 as not planned: Cart is empty\nhttps" } } }]

  - name: a label is noise
    path: github
    headers: *is-issue
    payload: { <<: *opened, action: labeled }
    expect: *nothing

  - name: a new discussion
    with: *plain
    path: github
    headers: { x-github-event: discussion }
    payload: &discussion
      <<: *common
      discussion: { number: 4, title: Dark mode?, category: { name: Ideas }, html_url: "https://github.com/d/4" }
    expect:
      rules: [discussion, send]
      actions: [{ send: { text: "[acme/shop] ana started discussion #4 in Ideas: Dark mode?\nhttps://github.com/d/4" } }]

  - name: a pinned discussion is noise
    path: github
    headers: { x-github-event: discussion }
    payload: { <<: *discussion, action: pinned }
    expect: *nothing

  - name: a comment on a pull request
    with: *plain
    path: github
    headers: &is-comment { x-github-event: issue_comment }
    payload: &commented
      <<: *common
      issue: { <<: *issue, pull_request: { url: "https://api.github.com/p/9" } }
      comment: &comment { body: Same here., html_url: "https://github.com/c/2" }
    expect:
      rules: [comment, send]
      actions: [{ send: { text: "[acme/shop] ana commented on pull request #9: Cart is empty\n> Same here.\nhttps://github.com/c/2" } }]

  - name: a comment in a discussion
    with: *plain
    path: github
    headers: { x-github-event: discussion_comment }
    payload: { <<: *discussion, comment: *comment }
    expect:
      actions: [{ send: { text: { contains: "commented on discussion #4: Dark mode?\n> Same here." } } }]

  - name: a comment on a commit
    with: *plain
    path: github
    headers: { x-github-event: commit_comment }
    payload: { <<: *common, comment: { <<: *comment, commit_id: bbbbbbb222 } }
    expect:
      actions: [{ send: { text: { contains: "commented on commit bbbbbbb\n> Same here." } } }]

  - name: a deleted comment is noise
    path: github
    headers: *is-comment
    payload: { <<: *commented, action: deleted }
    expect: *nothing

  - name: a failed run gets through, even a bot's
    with: *plain
    path: github
    headers: &is-run { x-github-event: workflow_run }
    payload: &failed
      <<: *common
      action: completed
      sender: &bot { login: "dependabot[bot]", type: Bot }
      workflow_run: &run
        name: CI
        conclusion: failure
        head_branch: main
        run_attempt: 2
        head_commit: { <<: *commit, author: { name: Ana } }
        html_url: https://github.com/acme/shop/actions/runs/5
    expect:
      rules: [run-failed, send]
      actions:
        - send:
            text: |-
              [acme/shop] The workflow "CI" failed on main (attempt 2)
              - bbbbbbb Fix login (Ana)
              https://github.com/acme/shop/actions/runs/5

  - name: a cancelled run is noise
    path: github
    headers: *is-run
    payload: { <<: *failed, workflow_run: { <<: *run, conclusion: cancelled } }
    expect: *nothing

  - name: a published release
    with: *plain
    path: github
    headers: { x-github-event: release }
    payload: &release
      <<: *common
      action: published
      release: { tag_name: v1.2, name: Winter, prerelease: true, body: "", html_url: "https://github.com/v/1.2" }
    expect:
      rules: [release, send]
      actions: [{ send: { text: "[acme/shop] ana published pre-release v1.2: Winter\nhttps://github.com/v/1.2" } }]

  - name: a release is reported once
    path: github
    headers: { x-github-event: release }
    payload: { <<: *release, action: released }
    expect: *nothing

  - name: a Dependabot alert gets through
    with: *plain
    path: github
    headers: { x-github-event: dependabot_alert }
    payload: &dependabot
      <<: *common
      sender: *bot
      alert:
        dependency: { package: { name: left-pad }, manifest_path: package.json }
        security_advisory: { severity: high, summary: Pads too much }
        security_vulnerability: { first_patched_version: null }
        html_url: https://github.com/a/1
    expect:
      rules: [dependabot-alert, send]
      actions:
        - send:
            text: |-
              [acme/shop] New Dependabot alert (high): Pads too much
              left-pad in package.json; no fixed version yet
              https://github.com/a/1

  - name: a fixed Dependabot alert is noise
    path: github
    headers: { x-github-event: dependabot_alert }
    payload: { <<: *dependabot, action: fixed }
    expect: *nothing

  - name: a code scanning alert gets through, on any branch
    with: { <<: *plain, branches: [main] }
    path: github
    headers: { x-github-event: code_scanning_alert }
    payload: &finding
      <<: *common
      sender: *bot
      alert:
        tool: { name: CodeQL }
        rule: { severity: error, security_severity_level: high, description: SQL injection }
        most_recent_instance: { ref: refs/heads/cart, location: { path: src/db.rs, start_line: 8 } }
        html_url: https://github.com/a/2
    expect:
      rules: [code-scanning-alert, send]
      actions: [{ send: { text: "[acme/shop] New CodeQL alert (high): SQL injection\nsrc/db.rs:8 on cart\nhttps://github.com/a/2" } }]

  - name: a known finding on one more branch is noise
    path: github
    headers: { x-github-event: code_scanning_alert }
    payload: { <<: *finding, action: appeared_in_branch }
    expect: *nothing

  - name: a secret scanning alert leaves the secret out
    with: *plain
    path: github
    headers: { x-github-event: secret_scanning_alert }
    payload: &leak
      <<: *common
      sender: *bot
      alert: { secret_type_display_name: Stripe API Key, secret: not-for-chat, validity: active, html_url: "https://github.com/a/3" }
    expect:
      rules: [secret-scanning-alert, send]
      actions: [{ send: { text: "[acme/shop] New secret scanning alert: Stripe API Key, still valid\nhttps://github.com/a/3" } }]

  - name: a resolved secret scanning alert is noise
    path: github
    headers: { x-github-event: secret_scanning_alert }
    payload: { <<: *leak, action: resolved }
    expect: *nothing

  - name: a bot's pull request makes no job
    path: github
    headers: *is-pull
    payload: { <<: *pull, sender: *bot }
    expect: { rules: [pull-request], actions: [] }

  - name: a bot's release is news
    path: github
    headers: { x-github-event: release }
    payload: { <<: *release, sender: { login: "github-actions[bot]", type: Bot } }
    expect: { rules: [release, agent] }

  - name: so is a merge by the merge queue
    path: github
    headers: *is-pull
    payload: { <<: *pull, action: closed, pull_request: { merged: true }, sender: { login: "github-merge-queue[bot]", type: Bot } }
    expect: { rules: [pull-request-closed, agent] }

  - name: a bot's push is news on the default branch only
    with: { batch: false }
    path: github
    headers: *is-push
    events:
      - payload: &bots-push { <<: *push, sender: *bot, repository: { full_name: acme/shop, default_branch: main } }
      - payload: { <<: *bots-push, ref: refs/heads/dependabot/left-pad }
    expect: { actions: [{ agent: { message: { contains: to main } } }] }

  - name: "`bots: true` lets a bot's pull request through"
    with: { bots: true }
    path: github
    headers: *is-pull
    payload: { <<: *pull, sender: *bot }
    expect: { rules: [pull-request, agent] }

  - name: a push that meets every filter
    with: { repositories: [ACME/*], branches: [main, release/*], events: [push, issues] }
    path: github
    headers: *is-push
    payload: { <<: *push, ref: refs/heads/release/1.2 }
    expect: { rules: [push, agent] }

  - name: another repository makes no job
    with: { repositories: acme/api }
    path: github
    headers: *is-push
    payload: *push
    expect: { rules: [push], actions: [] }

  - name: another branch makes no job
    with: { <<: *plain, branches: [release/*] }
    path: github
    headers: *is-push
    payload: *push
    expect: { rules: [push], actions: [] }

  - name: "`branches` lets through what has no branch"
    with: { branches: [release/*] }
    path: github
    headers: *is-issue
    payload: *opened
    expect: { rules: [issue, agent] }

  - name: another event makes no job
    with: { events: [release] }
    path: github
    headers: *is-push
    payload: *push
    expect: { rules: [push], actions: [] }

  - name: a burst is one message for each repository
    with: *plain
    path: github
    headers: *is-issue
    events:
      - { at: 0s, payload: *opened }
      - { at: 1s, payload: { <<: *opened, action: closed } }
      - { at: 2s, payload: { <<: *opened, repository: { full_name: acme/api } } }
    until: 5s
    expect:
      actions:
        - send:
            text: |-
              2 GitHub events:

              [acme/shop] ana opened issue #9: Cart is empty
              > After login.
              https://github.com/acme/shop/issues/9

              [acme/shop] ana closed issue #9: Cart is empty
              https://github.com/acme/shop/issues/9
        - send: { text: { prefix: "[acme/api] ana opened" } }

  - name: "`batch: false` delivers each event at once, past the default limit"
    with: { batch: false }
    path: github
    headers: *is-push
    payload: *push
    events: [{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}]
    until: 0s
    expect:
      actions: [agent, agent, agent, agent, agent, agent, agent, agent, agent, agent, agent]

  - name: a limit of your own holds without a batch, and ends in a digest
    with: { batch: false, limit: { runs: 1, per: 1h, overflow: digest } }
    path: github
    headers: *is-push
    payload: *push
    events: [{ at: 0s }, { at: 1m }, { at: 2m }]
    until: 61m
    expect:
      actions: [agent, { agent: { message: { prefix: "2 GitHub events:" } } }]

  - name: the agent's own comment makes no job
    with: { ignoreSenders: [Shop-Agent] }
    path: github
    headers: *is-comment
    events:
      - payload: { <<: *commented, sender: { login: shop-agent, type: User } }
      - payload: *commented
    expect:
      actions: [{ agent: { message: { prefix: "[acme/shop] ana commented" } } }]

  - name: two bots that answer each other hit the limit of their conversation only
    with: { bots: true }
    path: github
    headers: *is-comment
    payload: { <<: *commented, sender: *bot }
    events: &chatter
      [{ at: 0s }, { at: 10s }, { at: 20s }, { at: 30s }, { at: 40s }, { at: 50s }, { at: 60s }, { at: 70s }, { at: 80s },
       { at: 90s }, { at: 100s }, { at: 110s }, { at: 120s, payload: { <<: *commented, issue: { <<: *issue, number: 10 } } }]
    until: 3m
    expect:
      held: 2
      actions:
        [agent, agent, agent, agent, agent, agent, agent, agent, agent, agent, { agent: { message: { contains: "issue #10" } } }]

  - name: "`limit: false` holds none of them"
    with: { bots: true, limit: false }
    path: github
    headers: *is-comment
    payload: { <<: *commented, sender: *bot }
    events: *chatter
    until: 3m
    expect: { held: 0, dropped: 0 }

  - name: "`triage` labels a new issue from its list"
    with: { triage: [bug, question], agent: false }
    path: github
    headers: { x-github-event: issues }
    payload: { <<: *common, action: opened, issue: { number: 9, title: Cart is empty } }
    results: { sort: { labels: [bug] } }
    expect:
      actions: [agent, { github: { label: [bug], repository: acme/shop, number: 9 } }, send]

  - name: "`review` comments on a push, and says what the model did not see"
    with: { review: true }
    path: github
    headers: { x-github-event: pull_request }
    payload: { <<: *common, action: synchronize, pull_request: { number: 4, title: Fix, head: { sha: abcdef123 } } }
    results: { diff: "[cut: Left out: a.lock.]\ndiff --git", review: "Ask @ana." }
    expect:
      actions:
        - github: { get: diff }
        - agent
        - github: { key: "review:github", comment: { regex: '(?s)abcdef1.*> Left out: a.lock\..*Ask @\W+ana' } }

  - name: "`explainFailures` tells of a failure, its cause and its end in one thread"
    with: { explainFailures: true }
    path: github
    headers: { x-github-event: workflow_run }
    events:
      - at: 0m
        payload:
          <<: *common
          action: completed
          workflow_run: &ci { id: 50, workflow_id: 3, name: CI, conclusion: failure, head_branch: main }
      - { at: 5m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 49, conclusion: success } } }
      - { at: 9m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 51, conclusion: success } } }
      - { at: 20m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 52, conclusion: success } } }
    results: { logs: boom, cause: A test fails. }
    expect:
      actions:
        - send: { text: { contains: failed on main }, thread: &incident-50 { suffix: "50" } }
        - github: { get: failedLogs, number: 50 }
        - agent
        - send: { text: A test fails., thread: *incident-50 }
        - send: { text: { contains: passes again }, thread: *incident-50 }

  - name: runs that end out of order leave the thread as the newest is
    with: { explainFailures: true, budget: { runs: 1, per: 1d, overflow: drop } }
    path: github
    headers: { x-github-event: workflow_run }
    events:
      - { at: 0m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 52 } } }
      - { at: 1m, payload: { <<: *common, action: completed, workflow_run: *ci } }
      - { at: 2m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 51, conclusion: success } } }
      - { at: 3m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 54, conclusion: success } } }
      - { at: 4m, payload: { <<: *common, action: completed, workflow_run: { <<: *ci, id: 53 } } }
    results: { logs: boom, cause: null }
    expect:
      actions:
        - send
        - github
        - agent
        - send: { text: { not: { contains: passed } } }
        - send: { text: { contains: passes again } }
        - send: { text: { suffix: A later run has passed. } }

  - name: a fork's failure names the fork, and is no alarm of ours
    with: { agent: false }
    path: github
    headers: { x-github-event: workflow_run }
    payload: { <<: *common, action: completed, workflow_run: { <<: *ci, head_repository: { full_name: eve/shop } } }
    expect:
      actions:
        - emit: { payload.topic: { suffix: forks } }
        - send: { text: { contains: "failed on the fork eve/shop:main" } }
