"""The commands that read data: inspect and fit."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import TABLE, Cluster, DataOptions, TrainingOptions, option, parse_mapping
from contextrec.cli.output import Output, keep_inputs
from contextrec.cli.request import DefaultRuleOptions
from contextrec.core.notes import counted
from contextrec.core.rows import Rows
from contextrec.core.urls import redact

# The options of `inspect` that its suggestion replaces, or that mean something else to `fit`. Each takes a value.
DROPPED_OPTIONS = ("--context", "--features", "--format", "--output", "-o")


@command
def inspect(data: DataOptions, out: Output) -> None:
    """Show how the tables are read, and which unused columns could help."""
    out.check(data.inputs)
    rows = cr.inspect(**data.arguments()).for_command_line()
    if rows[-1].topic != "suggestion":
        out.rows(rows)
        return
    facts = rows[:-1]
    arguments = [*_kept_arguments(sys.argv[2:]), *map(redact, shlex.split(rows[-1].value))]
    fit_command = f"contextrec fit {shlex.join(arguments)} -o model.crec"
    if out.as_table:
        out.rows(facts)
        print(f"\nTo use them:\n  {terminal.text_of(fit_command)}")
    else:
        last_row = {"topic": "suggestion", "name": "command", "value": fit_command}
        out.rows(Rows({name: [*cells, last_row[name]] for name, cells in facts.columns.items()}, rows.notes))


def _kept_arguments(arguments: list[str]) -> list[str]:
    """The arguments of `inspect` that the suggested command repeats, with no passwords."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word in DROPPED_OPTIONS:
            next(words, None)  # its value
            continue
        has_value_attached = word.partition("=")[0] in DROPPED_OPTIONS or word.startswith("-o")
        if not has_value_attached:
            kept.append(redact(word))
    return kept


@command
def fit(
    *,
    data: DataOptions,
    output: Annotated[str, option("The model file to write.", "MODEL", "-o", "--output")],
    training: TrainingOptions,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="auto, or a model by name, such as ease, ials or puresvd.")
    ] = "auto",
    rerank: Annotated[str, typer.Option(metavar="boost|filter|none", help="How context changes the lists.")] = "boost",
    scenario: Annotated[
        list[str] | None,
        option(
            "Fit only home, next, cart, again or trending; repeat for more [default: all that the data supports].",
            "NAME",
        ),
    ] = None,
    rules_from: Annotated[
        str | None, option("Use the rules of this model, for data with no context history.", "MODEL")
    ] = None,
    map: Annotated[
        str | None, option("For --rules-from: a table from its feature values to those here.", TABLE)
    ] = None,
    rules: DefaultRuleOptions,
    cluster: Cluster = None,
) -> None:
    """Fit a model and write it to one file.

    --where, --exclude, --only, --max-per, --promote and --pin are stored with it, and then hold in every list.
    """
    from contextrec.training.options import checked_scenarios, resolve

    remotes = parse_mapping(training.remote, "--remote")
    keep_inputs([output], [*data.inputs, rules_from, map, *remotes.values()])
    (chosen,), (reranker,) = resolve([model], [rerank], training.settings())
    scenarios = checked_scenarios(scenario or None)
    default_rules = rules.arguments()
    events = cr.scan(**data.arguments(), scratch=Path(output).parent) if cluster else data.read()
    recommender = cr.fit(
        events,
        chosen,
        reranker,
        scenario=scenarios,
        tune=training.tune,
        seed=training.seed,
        rules_from=rules_from,
        map=map,
        cluster=cluster,
        **default_rules,
    )
    recommender.save(output)
    summary = f"{chosen}, {counted(len(recommender.rules), 'rule')}; scenarios: {', '.join(recommender.scenarios)}"
    terminal.say(*recommender.notes, f"Wrote {output}: {summary}.")
