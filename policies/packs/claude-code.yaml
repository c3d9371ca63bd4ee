# Follows Claude Code 2.1.358, as @anthropic-ai/claude-agent-sdk 0.3.358 describes its tools.
# `tollbook hook` resolves their paths, and gives the session's folder as the bind `cwd`.
description: Claude Code's built-in tools, kept out of .env files, keys and Tollbook's own folder.

parameters:
  root:
    description: The folder that agents may write in without asking. If it is empty, the one that they are in.
    default: ""
  protect:
    description: More path patterns to keep agents out of, such as the gate's folder if it is not the default one.
    default: []
  allow:
    description: Path patterns that are no secret after all, such as .env.test.
    default: []
  domains:
    description: Domains that agents may reach without asking, with their subdomains.
    default: []
  deny:
    description: Command patterns that never run, such as "helm uninstall".
    default: []

lists:
  secrets: [.env, .env.*, .envrc, "!.env.example", "!.env.sample", "!.env.template",
    .ssh/**, "!.ssh/*.pub", "!.ssh/known_hosts", id_rsa, id_ecdsa, id_ed25519, .gnupg/**, .netrc, .pgpass, .pypirc,
    .git-credentials, .aws/**, .azure/**, .config/gcloud/**, .config/gh/**, .kube/config, .docker/config*,
    .cargo/credentials*, .claude/.credentials.json, proc/*/environ,
    .local/state/tollbook/**, admin.token, masking.key, signing.key]
  # Often keys, and often only a test's fixtures.
  keys: ["*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.env", .npmrc]
  # What is written here runs later, unasked.
  startup: [.git/hooks/**, .git/config, .gitconfig, .claude/settings*, .claude/hooks/**, .claude.json, .mcp.json,
    .bashrc, .bash_profile, .profile, .zshrc, .zshenv, .zprofile]
  # Effects of commands that a person should see first.
  risky: [force_push, remote_delete, discards, privileged, remote, persists, publishes, credentials, dumps_environment,
    disk, audit_trail]
  temporary: [/tmp, /private/tmp, /var/tmp]
  disposable: [node_modules, target, build, dist, out, coverage, __pycache__, .pytest_cache, .venv, /tmp/*/**]

expressions:
  allowed: params.allow.map(pattern, "!" + pattern)
  secret: lists.secrets + params.protect + allowed
  folder: "has(binds.cwd) ? binds.cwd : params.root == '' ? '.' : params.root"
  line: "shell(has(args.command) ? args.command : '', folder)"
  opened: "[line].map(it, it.reads + it.writes)[0]"
  workspace: "[params.root == '' ? folder : params.root] + lists.temporary"
  # A search or an archive that starts at one of these takes in the secrets below it.
  above_secrets: >-
    '^(/|/home|/Users|/root|~|/(home|Users)/[^/]+)(/[.]local(/state)?|/[.]config)?(/?[.]?[*].*)?$'
  searched: "path(has(args.path) ? args.path : '.', folder)"
  filters: "has(args.glob) ? args.glob.replace('{', ',').replace('}', ',').replace(' ', ',').split(',') : []"
  named: >-
    path((has(args.file_path) ? [args.file_path] : []) + (has(args.notebook_path) ? [args.notebook_path] : []),
    folder)
  files: "tool == 'Grep' ? [searched] + path(filters, searched) : tool in ['Bash', 'Monitor'] ? opened : named"
  read: "tool == 'Grep' ? [searched] : line.reads"
  written: "tool in ['Bash', 'Monitor'] ? line.writes : named"
  target: url(args.url)

tools:
  Bash:
    category: shell
    action: read
    raises: line.action
    effect: Runs a command line.
    args:
      type: object
      required: [command]
      properties:
        command: &text { type: string }
        allowed_domains: &hosts { type: array, items: *text }
        dangerouslyDisableSandbox: { type: boolean }
  Monitor:
    category: shell
    action: read
    raises: line.action
    effect: Watches a command's output or a WebSocket.
    args: { type: object, properties: { command: *text, allowed_domains: *hosts, ws: { type: object } } }
  Read:
    category: fs
    action: read
    effect: Reads a file.
    args: &file { type: object, required: [file_path], properties: { file_path: *text } }
  Write: { category: fs, action: write, effect: Writes a file. What it held before is lost., args: *file }
  Edit: { category: fs, action: write, effect: Replaces text in a file., args: *file }
  NotebookEdit:
    category: fs
    action: write
    effect: Changes a notebook's cell.
    args: { type: object, required: [notebook_path], properties: { notebook_path: *text } }
  Glob: { category: fs, action: read, effect: Lists the names of files. }
  Grep:
    category: fs
    action: read
    effect: Searches inside files.
    args: { type: object, required: [pattern], properties: { pattern: *text, path: *text, glob: *text } }
  WebFetch:
    category: http
    action: read
    data_class: public
    effect: Fetches a page. Its server sees the whole URL.
    args: { type: object, required: [url], properties: { url: *text } }
  WebSearch: { category: search, action: read, data_class: public, effect: Searches the web. }
  EnterWorktree: { category: git, action: write, effect: Makes or enters a git work tree. }
  ExitWorktree:
    category: git
    action: write
    raises: "has(args.discard_changes) && args.discard_changes ? 'delete' : 'write'"
    effect: Leaves a work tree, and may remove it.
  CronCreate: { category: notify, action: write, effect: Sets a prompt to run later. }
  RemoteTrigger: { category: cloud, action: write, effect: Manages agents that run elsewhere. }
  PushNotification: { category: notify, action: write, effect: Notifies the user. }
  SendMessage: { category: notify, action: write, effect: Sends text to another agent or session. }
  ListMcpResourcesTool: &resource { category: search, action: read, effect: Reads an MCP server's resources. }
  ReadMcpResourceTool: *resource
  ReadMcpResourceDirTool: *resource
  Agent: { category: search, action: read, effect: Starts a sub-agent. }
  # These steer the session. Each call that comes of them is judged by itself.
  Workflow: &steers { category: search, action: read, effect: Changes nothing outside the session. }
  ListAgents: *steers
  SubagentHandback: *steers
  StructuredOutput: *steers
  SendUserMessage: *steers
  ReportFindings: *steers
  ReadNotifications: *steers
  WaitForMcpServers: *steers
  SetGoal: *steers
  Skill: *steers
  ToolSearch: *steers
  AskUserQuestion: *steers
  EnterPlanMode: *steers
  ExitPlanMode: *steers
  TodoWrite: *steers
  TaskCreate: *steers
  TaskGet: *steers
  TaskUpdate: *steers
  TaskList: *steers
  TaskStop: *steers
  CronList: *steers
  CronDelete: *steers
  ScheduleWakeup: *steers

exceptions:
  - id: tidying
    tools: &commands [Bash, Monitor]
    when: >-
      action == "delete" && environment == "development" && line.commands.all(command, command.action != "delete" || (
        command.program in ["rm", "rmdir"] && command.writes.within(workspace) && command.writes.all(file,
          !("recursive" in command.effects) || (file.startsWith("/") && file.matchesPath(lists.disposable)))))
    verdict: audit
    reason: It deletes only single files or build output, inside the workspace.

rules:
  - id: secrets
    tools: &opens [Bash, Monitor, Read, Write, Edit, NotebookEdit, Grep]
    when: files.matchesPath(secret)
    verdict: deny
    reason: The call names a file that holds credentials, or Tollbook's own folder.
    message: That file holds credentials. Ask the user for what you need from it.
  - id: keys
    tools: *opens
    when: files.matchesPath(lists.keys + allowed)
    verdict: escalate
    reason: The call names a file that may hold a key.
  - id: startup-files
    tools: &writes [Bash, Monitor, Write, Edit, NotebookEdit]
    when: written.matchesPath(lists.startup + allowed)
    verdict: escalate
    reason: The call changes a file whose contents run later without asking.
  - id: whole-home
    tools: [Bash, Monitor, Grep]
    when: read.exists(file, file.matches(above_secrets))
    verdict: escalate
    reason: The call reads through a folder that has credentials under it.
  - id: outside-workspace
    tools: *writes
    when: >-
      written.exists(file, !file.within(workspace) && !file.matchesPath([".claude/plans/*",
      ".claude/projects/*/memory/**"]))
    verdict: escalate
    reason: The call writes outside the workspace.
  - id: hidden
    tools: *commands
    when: line.opaque
    verdict: escalate
    reason: The text does not show all that the command will run or touch.
    message: Write out the programs and paths, without variables or substitutions, and it may need no approval.
  - id: risky
    tools: *commands
    when: line.effects.exists(effect, effect in lists.risky)
    verdict: escalate
    reason: The command discards work, shows credentials, or acts with more rights or on another machine.
  - id: uploads
    tools: *commands
    when: >-
      line.commands.exists(command, "upload" in command.effects && (size(command.urls) == 0 ||
        command.urls.exists(to, url(to).network != "loopback" && !url(to).inDomain(params.domains))))
    verdict: escalate
    reason: The command sends data to a host that is not listed.
  - id: metadata
    tools: *commands
    when: line.urls.exists(to, url(to).network == "link_local")
    verdict: deny
    reason: The address is link-local, where clouds hand out credentials.
  - id: denied
    tools: *commands
    when: size(params.deny) > 0 && line.runs(params.deny)
    verdict: deny
    reason: The line may run a command that is forbidden.
  - id: unconfined
    tools: *commands
    when: has(args.ws) || (has(args.dangerouslyDisableSandbox) && args.dangerouslyDisableSandbox)
    verdict: escalate
    reason: The call leaves the sandbox, or opens a WebSocket.
  # An item is a domain, `*.` and a domain, or an address, with or without a port.
  - id: wider-sandbox
    tools: *commands
    when: >-
      has(args.allowed_domains) && !args.allowed_domains.all(item,
        item.matches('^([*][.])?[A-Za-z0-9-]+([.][A-Za-z0-9-]+)*(:[0-9]+)?$') &&
        item.replace("*.", "").split(":")[0].inDomain(params.domains))
    verdict: escalate
    reason: The call opens the sandbox to a host that is not listed.
  - id: remote-agent
    tools: [Agent]
    when: has(args.isolation) && args.isolation == "remote"
    verdict: escalate
    reason: The sub-agent would run in the cloud, where its calls may not come before this gate.
  - id: not-the-web
    tools: [WebFetch]
    when: >-
      !(target.scheme in ["http", "https"]) || target.userinfo || target.network == "link_local"
    verdict: deny
    reason: The URL is not HTTP, has a name or password before its host, or is link-local.
  - id: new-host
    tools: [WebFetch]
    when: >-
      !target.inDomain(params.domains) &&
      (target.network != "public" || !(trusted(args.url) || trusted(target.host) || seen(target.host)))
    verdict: escalate
    reason: The host is on a private network, or is one that nobody has listed, named or approved before.
