rules:
  - id: run
    about: Runs BOOT.md once for each workspace.
    match: { event: "gateway:startup" }
    forEach: agents
    dedupe: { key: "{{@event.id}} {{agents[0].workspaceDir}}", for: 1m }
    # A turn that still waits for a model would otherwise pile up with those of later starts.
    maxAge: 1h
    actions:
      - agent:
          name: Boot
          agentId: "{{agents[0].id}}"
          instructions: >-
            The gateway has just started. Do what BOOT.md says. Nobody reads your reply, so use the `message` tool
            for anything that someone should see. When you are done, answer NO_REPLY.
          files: [BOOT.md]
          deliver: false

tests:
  - name: BOOT.md is run in a fresh session, and the reply goes nowhere
    event: gateway:startup
    payload: &one { agents: [{ id: main, workspaceDir: /srv/workspace }] }
    expect:
      actions:
        - agent: { agentId: main, files: { contains: BOOT.md }, sessionKey: { exists: false }, deliver: false }

  - name: a workspace that is listed twice runs once
    event: gateway:startup
    payload: { agents: [{ id: main, workspaceDir: /srv/workspace }, { id: main, workspaceDir: /srv/workspace }] }
    expect: { actions: [agent] }

  - name: every start runs it
    event: gateway:startup
    payload: *one
    events: [{ at: 0s }, { at: 5s }]
    expect: { actions: [agent, agent] }

  - name: a stop does not
    event: gateway:shutdown
    expect: { rules: [] }
