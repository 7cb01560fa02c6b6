# Label a bug report that does not say how to reproduce the bug, and ask its author.
# Point a GitHub webhook at /hooks/issues. It needs GITHUB_WEBHOOK_SECRET, GITHUB_TOKEN and a model.

endpoints:
  issues:
    verify: { scheme: github, secret: "${GITHUB_WEBHOOK_SECRET}" }

rules:
  - id: needs-details
    match: { path: issues, headers: { x-github-event: issues }, payload: { action: opened } }
    limit: { runs: 50, per: 1d, overflow: drop }
    steps:
      - id: report
        agent:
          instructions: Does this bug report say how to reproduce the bug?
          message: "{{issue.title}}\n{{issue.body}}"
          output: { reproducible: boolean }
      - when: "!steps.report.reproducible"
        github: { label: needs details }
      - when: "!steps.report.reproducible"
        github: { comment: "Thanks, @{{issue.user.login}}. Which steps lead to this?" }

tests:
  - name: a vague report is labelled and answered
    path: issues
    headers: &headers { x-github-event: issues }
    payload: &opened
      action: opened
      repository: { full_name: acme/shop }
      issue: { number: 7, title: Broken, body: It broke., user: { login: ana } }
    results: { report: { reproducible: false } }
    expect:
      actions:
        - agent
        - github: { number: 7, label: [needs details] }
        - github: { comment: { prefix: "Thanks, @ana" } }

  - name: a clear one is left alone
    path: issues
    headers: *headers
    payload: *opened
    results: { report: { reproducible: true } }
    expect: { actions: [agent] }
