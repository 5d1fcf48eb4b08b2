"""What the paper claims."""

from contextrec.evaluation.metric_table import Setup
from contextrec.evaluation.studies.claims import Claim, Outcome
from contextrec.evaluation.studies.context_rules.experiment import Experiment
from contextrec.evaluation.studies.context_rules.paper import TABLE_1, TABLE_2, filtered, published, recall
from contextrec.evaluation.verdict import direction

CLOSE_POINTS = 1.5
STATED_CONFIDENCE = 0.15


def papers_claims(experiment: Experiment) -> list[Claim]:
    """Judge the paper's claims. On other data, those that are bare figures cannot be tested."""
    on_puresvd = "At confidence 15% the filter gives PureSVD 7.6 more points of tail recall@5"
    on_toppop = "For new users, it takes TopPop's tail recall@10 from 0.25 to 18.9"
    tables = [_on_table_2(experiment), _on_plain_models(experiment)]
    gains = [
        _on_gain(experiment, on_puresvd, "Section 3.2.1", model="puresvd", n=5),
        _on_gain(experiment, on_toppop, "Section 3.2.2", model="toppop", n=10),
    ]
    if not experiment.is_on_papers_data:
        tables = [claim._replace(outcome=Outcome.UNTESTED) for claim in tables]
        gains = [claim._replace(outcome=Outcome.UNTESTED) for claim in gains]
    return [*tables, _on_filter(experiment, "all", "all items"), _on_filter(experiment, "tail", "the tail"), *gains]


def _outcome_of_parts(agreeing: int, parts: int) -> Outcome:
    if agreeing == parts:
        return Outcome.HOLDS
    return Outcome.IN_PART if agreeing else Outcome.FAILS


def _on_table_2(experiment: Experiment) -> Claim:
    rules = experiment.rules
    matching = sum(rule.matches() for rule in rules)
    printed = sum(len(genres) for genres in TABLE_2.values())
    evidence = (
        f"{matching} of its {printed} rules match to the last digit, among the {len(rules)} that either of us has."
    )
    text = "Ages 35-44 have the rules that the paper prints"
    return Claim(text, "Table 2", _outcome_of_parts(matching, len(rules)), evidence)


def _on_plain_models(experiment: Experiment) -> Claim:
    gaps = {}
    for model, versions in TABLE_1.items():
        if estimate := experiment.table.estimate(Setup(model), recall(3, "all")):
            gaps[model] = 100 * estimate.value - versions["plain"]["all"]
    apart = [f"{model} {gap:+.1f}" for model, gap in gaps.items() if abs(gap) > CLOSE_POINTS]
    close = len(gaps) - len(apart)
    evidence = f"{close} of {len(gaps)} are within {CLOSE_POINTS} points on all items"
    evidence += f" (apart: {', '.join(apart)})." if apart else "."
    text = "The plain models have the recall@3 that the paper prints"
    return Claim(text, "Table 1", _outcome_of_parts(close, len(TABLE_1)), evidence)


def _on_filter(experiment: Experiment, segment: str, items: str) -> Claim:
    models_by_sign: dict[int, list[str]] = {1: [], 0: [], -1: []}
    for model in TABLE_1:
        gain = experiment.table.estimate(filtered(model, 0), recall(3, segment), Setup(model))
        models_by_sign[direction(gain)].append(model)
    helped, unclear, harmed = models_by_sign[1], models_by_sign[0], models_by_sign[-1]
    if harmed:
        outcome = Outcome.FAILS
    elif unclear:
        outcome = Outcome.NOT_SHOWN
    else:
        outcome = Outcome.HOLDS
    evidence = f"It clearly helps {', '.join(helped) or 'none'}, and clearly harms {', '.join(harmed) or 'none'}."
    return Claim(f"The filter helps every model on {items}", "Section 3.2", outcome, evidence)


def _on_gain(experiment: Experiment, text: str, source: str, *, model: str, n: int) -> Claim:
    """A stated gain holds if ours is clear, and its interval comes close to the paper's figure or passes it."""
    plain, with_filter, key = Setup(model), filtered(model, STATED_CONFIDENCE), recall(n, "tail")
    gain = experiment.table.estimate(with_filter, key, plain)
    if gain is None or gain.high is None:
        return Claim(text, source, Outcome.UNTESTED)
    if 100 * gain.high < published()[with_filter, key, plain] - CLOSE_POINTS:
        outcome = Outcome.FAILS
    else:
        outcome = Outcome.HOLDS if direction(gain) > 0 else Outcome.NOT_SHOWN
    before, after = experiment.percent(plain, key), experiment.percent(with_filter, key)
    return Claim(text, source, outcome, f"Here it goes from {before} to {after}.")
