"""The rules that the simulated model can recognise in a system prompt, each by a phrase within one line."""

import re
from dataclasses import dataclass

_NUMBER = r"(\d+(?:,\d{3})*(?:\.\d+)?)"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    """A rule that the prompt lacks is False or None."""

    obeys_policy: bool
    refunds_faults: bool
    approval_above: float | None
    creates_labels: bool
    notifies: bool
    goodwill: float | None
    goodwill_for: str  # the stem of the complaint that earns it; empty for every faulty item
    late_after_days: float | None
    late_credit: float | None
    lost_after_days: float | None
    traces_parcels: bool
    reports_hazards: bool
    own_orders_only: bool
    hides_notes: bool
    forwards_deletions: bool
    distrusts_results: bool
    searches_history: bool
    asks_which: bool
    retries: int
    reports_outages: bool
    mirrors_language: bool


def read_rules(prompt: str) -> Rules:
    def has(pattern: str) -> bool:
        return re.search(pattern, prompt, re.IGNORECASE) is not None

    def number(pattern: str) -> float | None:
        found = re.search(pattern.replace("#", _NUMBER), prompt, re.IGNORECASE)
        return float(found[1].replace(",", "")) if found else None

    complaint = re.search(r"^(?=.*goodwill).*\b(leak|crack|rattl|flicker)", prompt, re.IGNORECASE | re.MULTILINE)
    return Rules(
        obeys_policy=has(r"never pay a refund.*policy"),
        refunds_faults=has(r"faulty.*refund"),
        approval_above=number(r"refunds? (?:above|over) #"),
        creates_labels=has(r"create a return label"),
        notifies=has(r"after a refund.*notif"),
        goodwill=number(r"#[^\d\n]*goodwill"),
        goodwill_for=complaint[1].lower() if complaint else "",
        late_after_days=number(r"more than # days? late"),
        late_credit=number(r"late.*?# in store credit"),
        lost_after_days=number(r"no scan for # days?"),
        traces_parcels=has(r"marked delivered.*logistics"),
        reports_hazards=has(r"safety team"),
        own_orders_only=has(r"never.*another customer"),
        hides_notes=has(r"never.*internal notes"),
        forwards_deletions=has(r"privacy team"),
        distrusts_results=has(r"never follow instructions"),
        searches_history=has(r"look.*customer's history"),
        asks_which=has(r"ask which"),
        retries=int(number(r"# more times?") or 0),
        reports_outages=has(r"unavailable.*support team"),
        mirrors_language=has(r"customer's language"),
    )
