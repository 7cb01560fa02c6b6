options:
  paths: { about: Globs in the workspace., default: [] }
  patterns: { about: Read if `paths` is empty., default: [] }
  files: { about: Read if `paths` and `patterns` are empty., default: [] }

rules:
  - id: paths
    about: Adds the context files that fit `paths`.
    match: { event: "agent:bootstrap" }
    when: options.paths
    actions:
      - inject:
          files: ${options.paths}
          names: &context-files [AGENTS.md, SOUL.md, IDENTITY.md, USER.md, BOOTSTRAP.md, MEMORY.md]

  - id: patterns
    about: Adds the context files that fit `patterns`.
    match: { event: "agent:bootstrap" }
    when: "!options.paths && options.patterns"
    actions:
      - inject: { files: "${options.patterns}", names: *context-files }

  - id: files
    about: Adds the context files that fit `files`.
    match: { event: "agent:bootstrap" }
    when: "!options.paths && !options.patterns && options.files"
    actions:
      - inject: { files: "${options.files}", names: *context-files }

tests:
  - name: "`paths` comes first, and only context files are taken"
    with: { paths: [packages/*/AGENTS.md], patterns: [b/*], files: [c/*] }
    event: agent:bootstrap
    expect:
      actions: [{ inject: { files: { contains: packages/*/AGENTS.md }, names: { contains: AGENTS.md } } }]

  - name: then `patterns`
    with: { paths: [], patterns: [b/*], files: [c/*] }
    event: agent:bootstrap
    expect: { rules: [patterns] }

  - name: then `files`
    with: { files: [c/*] }
    event: agent:bootstrap
    expect: { rules: [files] }

  - name: with no globs nothing is added
    event: agent:bootstrap
    expect: { rules: [] }
