"""The policy that the loads run under, and seeded calls with the verdict that it owes each."""

import random
from dataclasses import dataclass
from pathlib import Path

POLICY = Path(__file__).with_name("policy.yaml").read_text()
REGO = Path(__file__).with_name("policy.rego")
LIGHT_REGO = Path(__file__).with_name("light.rego")
CERBOS = Path(__file__).with_name("cerbos.yaml")
CLASS = "billing"
ENVIRONMENT = "production"
VENDORS = ("acme", "globex", "initech", "umbrella")
# What each of `payments` costs, so that a budget's usage tells how many calls its window holds.
AMOUNT = 12.5

WORDS = ("invoice", "refund", "quarter", "contract", "renewal", "freight", "licence", "deposit", "report", "tax")
DISTINCT = 1_000


@dataclass(frozen=True)
class Call:
    tool: str
    args: dict[str, object]
    verdict: str

    def body(self) -> dict[str, object]:
        return {"tool": self.tool, "args": self.args}


def mixed() -> list[Call]:
    """Calls to every tool: about 60% allowed, 15% audited, and 25% denied for six different causes.

    None escalates, since that opens an approval, which a stateless engine has nothing to match.
    """
    seeded = random.Random(1)

    def call(number: int) -> Call:
        text, to, small = phrase(seeded, number), seeded.choice(VENDORS), seeded.randint(1, 5_000) / 100
        kinds = [
            (30, Call("search_docs", {"query": text}, "allow")),
            (30, Call("pay_invoice", {"to": to, "amount": small, "memo": text}, "allow")),
            (15, Call("read_file", {"path": f"/srv/{text.replace(' ', '/')}.txt"}, "audit")),
            (5, Call("read_file", {"path": f"/etc/{number}.conf"}, "deny")),
            (5, Call("pay_invoice", {"to": f"stranger-{number}", "amount": small}, "deny")),
            (5, Call("pay_invoice", {"to": to, "amount": 1_001 + number}, "deny")),
            (4, Call("pay_invoice", {"to": to, "amount": str(small), "memo": text}, "deny")),
            (3, Call("drop_table", {"table": f"orders_{number}"}, "deny")),
            (3, Call(f"unlisted_{number}", {}, "deny")),
        ]
        return seeded.choices(kinds, [weight for weight, _ in kinds])[0][1]

    return [call(number) for number in range(DISTINCT)]


def payments() -> list[Call]:
    """Calls that are all allowed, and all charged to a budget if there is one."""
    seeded = random.Random(2)
    return [
        Call("pay_invoice", {"to": seeded.choice(VENDORS), "amount": AMOUNT, "memo": phrase(seeded, number)}, "allow")
        for number in range(DISTINCT)
    ]


def phrase(seeded: random.Random, number: int) -> str:
    return " ".join([*seeded.sample(WORDS, 3), str(number)])
