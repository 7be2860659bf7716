import sys

import click

from agenteval.cli.output import say


@click.command("review")
def command() -> None:
    """Score the answers of the last run or diff that await a person, and see how well the judge agrees."""
    from agenteval.checks.reviewers import agreement
    from agenteval.commands.recent import pending_reviews
    from agenteval.repo.git import Repo
    from agenteval.report.text import plural, safe
    from agenteval.store.reviews import REVIEWS_PATH, StoredReview, add_review, read_reviews

    project = Repo.discover().project
    pending, given = pending_reviews(project), 0
    for number, item in enumerate(pending, 1):
        say(f"\n{number} of {len(pending)} · {safe(item.task.id)}")
        for speaker, said in (("user", item.review.message), ("agent", item.review.answer)):
            say("\n".join([f"{speaker}:", *(f"  │ {safe(line)}" for line in said.splitlines())]))
        say(click.style(safe(item.review.question), bold=True))
        choice, comment = _ask()
        if choice == "q":
            break
        if choice != "s":
            review = StoredReview(
                task_id=item.task.id,
                task_hash=item.task.hash,
                answer=item.review.key,
                score=int(choice),
                comment=comment,
                judge_score=item.judge_score,
            )
            add_review(project, review)
            given += 1
    if pending:
        say(f"\n{given} scored, {len(pending) - given} pending. Commit {REVIEWS_PATH}, and run again.")
    else:
        say("No answer in the last result awaits a review.")
    if both := [(one.score, one.judge_score) for one in read_reviews(project).values() if one.judge_score is not None]:
        found = agreement(both)
        kappa = "" if found.kappa is None else f" (kappa {found.kappa:.2f})"
        say(
            f"The judge agrees with people on whether an answer is adequate for {found.same_side:.0%} of "
            f"{plural(found.answers, 'answer')}{kappa}, and differs by {found.mean_gap:.1f} points on average."
        )


def _ask() -> tuple[str, str]:
    while True:
        click.echo("1 (not met) to 5 (outstanding), then any comment; s skips, q stops: ", nl=False)
        choice, _, comment = (sys.stdin.readline() or "q").strip().partition(" ")
        if choice.lower() in ("1", "2", "3", "4", "5", "s", "q"):
            return choice.lower(), comment.strip()
