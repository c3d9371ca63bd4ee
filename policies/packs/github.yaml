# Follows github/github-mcp-server at commit 0041770, with the reads and comments that its default toolsets
# have gained since.
description: GitHub's MCP server. Agents write only to repositories that are listed, or that the user named or approved.

parameters:
  repositories:
    description: If any are given, the only ones that agents may name, as owner/name or owner/*. Searches are not bound.
    default: []
  protected:
    description: Branches that take a direct commit only with approval.
    default: [main, master]

expressions:
  repository: args.owner + "/" + args.repo
  files: "(has(args.path) ? [args.path] : []) + (has(args.files) ? args.files.map(file, file.path) : [])"

tools:
  get_me: { category: git, action: read, effect: Shows the signed-in account., trusted: [login] }
  issue_read: &read { category: git, action: read, effect: Reads from GitHub. }
  list_issues: *read
  list_issue_types: *read
  list_issue_fields: *read
  get_label: *read
  list_label: *read
  pull_request_read: *read
  list_pull_requests: *read
  get_file_contents: *read
  get_repository_tree: *read
  get_commit: *read
  list_commits: *read
  list_branches: *read
  list_tags: *read
  get_tag: *read
  list_releases: *read
  get_latest_release: *read
  get_release_by_tag: *read
  list_repository_collaborators: *read
  search_code: *read
  search_commits: *read
  search_issues: *read
  search_pull_requests: *read
  search_repositories: *read
  search_orgs: *read
  search_users: *read
  get_teams: *read
  get_team_members: *read
  actions_get: *read
  actions_list: *read
  get_job_logs: *read
  get_discussion: *read
  get_discussion_comments: *read
  list_discussions: *read
  list_discussion_categories: *read
  get_gist: *read
  list_gists: *read
  list_notifications: *read
  get_notification_details: *read
  projects_get: *read
  projects_list: *read
  get_code_scanning_alert: *read
  list_code_scanning_alerts: *read
  get_dependabot_alert: *read
  list_dependabot_alerts: *read
  list_secret_scanning_alerts: &leaks
    category: secrets
    action: read
    data_class: restricted
    effect: Shows leaked secrets.
  get_secret_scanning_alert: *leaks
  label_write:
    category: git
    action: write
    raises: &by_method "args.method.startsWith('delete') ? 'delete' : 'write'"
    effect: Makes, changes or deletes a label.
    args: &repository
      type: object
      required: [owner, repo]
      additionalProperties: true
      properties:
        # The server puts both into a URL.
        owner: &name { type: string, pattern: "^[A-Za-z0-9_.-]*[A-Za-z0-9_-][A-Za-z0-9_.-]*$" }
        repo: *name
  actions_run_trigger:
    category: git
    action: write
    raises: *by_method
    effect: Starts or stops a workflow.
    args: *repository
  issue_write: { category: git, action: write, effect: Opens or changes an issue., args: *repository }
  sub_issue_write: { category: git, action: write, effect: Changes which issues belong to another., args: *repository }
  add_issue_comment: { category: git, action: write, effect: Posts a comment., args: *repository }
  update_issue_comment: { category: git, action: write, effect: Changes a comment., args: *repository }
  add_reply_to_pull_request_comment:
    category: git
    action: write
    effect: Replies to a review's comment.
    args: *repository
  create_pull_request: { category: git, action: write, effect: Opens a pull request., args: *repository }
  update_pull_request: { category: git, action: write, effect: Changes a pull request., args: *repository }
  update_pull_request_branch:
    category: git
    action: write
    effect: Merges the base into a pull request's branch.
    args: *repository
  add_comment_to_pending_review:
    category: git
    action: write
    effect: Adds a comment to an unsent review.
    args: *repository
  pull_request_review_write:
    category: git
    action: write
    effect: Begins or sends or drops a review.
    args: *repository
  request_copilot_review: { category: git, action: write, effect: Asks Copilot for a review., args: *repository }
  assign_copilot_to_issue:
    category: git
    action: write
    effect: Sets Copilot to work on an issue.
    args: *repository
  merge_pull_request: { category: git, action: write, effect: Merges a pull request., args: *repository }
  create_branch: { category: git, action: write, effect: Makes a branch., args: *repository }
  create_or_update_file: { category: git, action: write, effect: Commits one file., args: *repository }
  push_files: { category: git, action: write, effect: Commits several files., args: *repository }
  fork_repository: { category: git, action: write, effect: Copies a repository to another account., args: *repository }
  delete_file: { category: git, action: delete, effect: Commits the removal of a file., args: *repository }
  create_repository: { category: git, action: write, effect: Makes a repository., targets: [organization] }
  create_gist: { category: git, action: write, effect: Publishes text at a link that anyone can open. }
  update_gist: { category: git, action: write, effect: Changes a gist., targets: [gist_id] }

rules:
  - id: other-repositories
    when: >-
      size(params.repositories) > 0 && has(args.owner) && has(args.repo) &&
      !("/" + repository).matchesPath(params.repositories.map(name, "/" + name))
    verdict: deny
    reason: The repository is not one of those listed.
  # An issue's text can ask for anything, such as copying a private repository into a public one.
  - id: unnamed-repository
    when: >-
      action != "read" && size(params.repositories) == 0 && has(args.owner) && has(args.repo) &&
      !(trusted(repository) || trusted("github.com/" + repository) || seen(run + " " + (action == "read" ? "" :
      repository)))
    verdict: escalate
    reason: The user did not name this repository, and this run has not written to it before.
  - id: protected-branches
    tools: &commits [create_or_update_file, push_files, delete_file]
    when: args.branch.replace("refs/heads/", "") in params.protected + [""]
    verdict: escalate
    reason: The commit goes straight to a protected branch.
    message: Commit to a new branch and open a pull request.
  - id: workflows
    tools: *commits
    when: files.matchesPath([".github/workflows/**", ".github/actions/**", "CODEOWNERS"])
    verdict: escalate
    reason: The commit changes what runs with the repository's secrets, or who reviews it.
  - id: merges
    tools: [merge_pull_request, pull_request_review_write]
    when: tool == "merge_pull_request" || (has(args.event) && args.event.upperAscii() == "APPROVE")
    verdict: escalate
    reason: Approving and merging are for a person.
  - id: publishing
    tools: [create_gist, create_repository]
    when: tool == "create_gist" || !has(args.private) || !args.private
    verdict: escalate
    reason: What this makes can be read by anyone.
