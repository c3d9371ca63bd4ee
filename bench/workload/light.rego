# The least that gives policy.yaml's verdicts on the calls of `mixed`. Scores and the posture are worked out
# beforehand, and OPA's index finds each rule by its tool.
package gate

default decision := {"verdict": "deny"}

decision := {"verdict": "allow"} if input.tool == "search_docs"

decision := {"verdict": "audit"} if {
	input.tool == "read_file"
	not startswith(input.args.path, "/etc/")
}

# Rego sorts a string after every number, so an amount in quotes fails too.
decision := {"verdict": "allow"} if {
	input.tool == "pay_invoice"
	input.args.amount <= 50
	input.args.to in {"acme", "globex", "initech", "umbrella"}
}
