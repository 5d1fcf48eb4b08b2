"""The commands that read data: demo, inspect and fit."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import Cluster, Data, Tuning, mapping, option
from contextrec.cli.output import Output, keep_inputs
from contextrec.core.rows import Rows, printable


@command
def demo(
    output: Annotated[
        str | None, option("Also save the demo's model, to try other commands on.", "MODEL", "-o", "--output")
    ] = None,
    tables: Annotated[
        Path | None, option("Also write its ratings.csv, users.csv and films.csv to a folder.", "FOLDER")
    ] = None,
) -> None:
    """See it work, on a small synthetic data set. Needs no network."""
    keep_inputs([output], [])
    if tables:
        cr.datasets.write_demo(tables)
    data = cr.datasets.demo()
    recommender = cr.fit(data)
    print(f"Synthetic film ratings with planted context effects: {data!r}.")
    lists = {
        "User 1, alone": recommender.recommend(1, context={"companion": "alone"}, n=3),
        "The same user, with kids": recommender.recommend(1, context={"companion": "kids"}, n=3),
        "A new user, aged 22, with friends": recommender.recommend(context={"age": 22, "companion": "friends"}, n=3),
    }
    for title, rows in lists.items():
        terminal.show(
            Rows({name: rows.columns[name] for name in ("rank", "title", "reason")}), f"\n{title}", header=False
        )
    strongest = sorted((rule for rule in recommender.rules if len(rule.context) == 1), key=lambda rule: -rule.lift)[:3]
    terminal.show(
        Rows({name: [rule[name] for rule in strongest] for name in strongest[0]}), "\nThe strongest simple rules"
    )
    print(f"\n{next(note for note in recommender.notes if note.startswith('Context'))}")
    if output:
        recommender.save(output)
        terminal.say(f"Wrote {output}.")


@command
def inspect(data: Data, out: Output) -> None:
    """Show how the tables are read, and which unused columns could help."""
    import sys

    out.check(data.inputs)
    rows = cr.inspect(**data.arguments())
    if rows[-1].topic == "suggestion":
        # The user's own arguments, less those that the suggestion replaces or that only inspect takes.
        kept, skip = list[str](), False
        for word in sys.argv[2:]:
            dropped = word.partition("=")[0] in ("--context", "--features", "--format", "-o", "--output")
            kept, skip = kept + [word] * (not skip and not dropped), dropped and "=" not in word
        line = ("suggestion", "command", f"contextrec fit {shlex.join(kept)} {rows[-1].value} -o model.crec")
        rows = Rows({name: [*cells[:-1], cell] for (name, cells), cell in zip(rows.columns.items(), line, strict=True)})
    if out.as_table and rows[-1].topic == "suggestion":
        out.rows(rows[:-1])
        print(f"\nTo use them:\n  {printable(rows[-1].value)}")
    else:
        out.rows(rows)


@command
def fit(
    data: Data,
    output: Annotated[str, option("The model file to write.", "MODEL", "-o", "--output")],
    tuning: Tuning,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="auto, or a model by name, such as ease, ials or puresvd.")
    ] = "auto",
    rerank: Annotated[str, typer.Option(metavar="boost|filter|none", help="How context changes the lists.")] = "boost",
    rules_from: Annotated[
        str | None, option("Use the rules of this model, for data with no context history.", "MODEL")
    ] = None,
    map: Annotated[
        str | None, option("For --rules-from: a table from its feature values to those here.", "FILE")
    ] = None,
    cluster: Cluster = None,
) -> None:
    """Fit a model and write it to one file."""
    from contextrec.training.options import resolve

    keep_inputs([output], [*data.inputs, rules_from, map, *mapping(tuning.remote, "--remote").values()])
    (chosen,), (reranker,) = resolve([model], [rerank], tuning.settings())
    events = cr.scan(**data.arguments(), scratch=Path(output).parent) if cluster else data.read()
    recommender = cr.fit(events, chosen, reranker, seed=tuning.seed, rules_from=rules_from, map=map, cluster=cluster)
    recommender.save(output)
    terminal.say(*recommender.notes, f"Wrote {output}: {chosen}, {len(recommender.rules):,} rules.")
