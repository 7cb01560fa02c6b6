# The model drafts a post, and nothing goes out without your word.

rules:
  - id: announce
    match: { path: changelog }
    steps:
      - id: draft
        agent: { instructions: Write a short public post about this release., message: "{{notes}}" }
      - id: answer
        when: steps.draft
        ask: { text: "Post this?\n{{@steps.draft}}", choices: [post, drop] }
      - when: steps.answer == "post"
        http: { url: "https://social.example.com/api/statuses", json: { status: "{{@steps.draft}}" } }

tests:
  - name: what was approved is what is posted
    path: changelog
    payload: { notes: Faster search. }
    results: { draft: Search is faster now., answer: post }
    expect: { actions: [agent, ask, { http: { json.status: Search is faster now. } }] }

  - name: silence posts nothing
    path: changelog
    payload: { notes: Faster search. }
    results: { draft: Search is faster now. }
    expect: { actions: [agent, ask] }
