"""Reading the catalogue, from the items table or from the events."""

from contextrec.core.notes import Note
from contextrec.data.catalogue import Catalogue
from contextrec.data.columns import Texts
from contextrec.io.joined import Joined
from contextrec.io.options import ReadOptions
from contextrec.io.read_columns import prices_in_events, read_columns
from contextrec.io.read_features import read_features
from contextrec.io.read_titles import item_texts, item_titles, text_column


def read_catalogue(joined: Joined, options: ReadOptions, notes: list[Note]) -> Catalogue:
    """Return the items with their titles, descriptions, features and columns. What is odd goes to `notes`.

    Raises:
        DataError: A column that `options` names is missing, or two columns could be the title or the description.
    """
    labels, features = read_features(joined, options)
    title = text_column(joined, "title", options)
    description = text_column(joined, "text", options)
    columns = read_columns(joined, options, without=[name for name in (title, description) if name], notes=notes)
    return Catalogue(
        items=joined.items,
        titles=item_titles(joined, title) if title else None,
        labels=labels,
        features=features,
        descriptions=Texts.of(item_texts(joined, description)) if description else None,
        columns=columns | prices_in_events(joined, options),
        title_header=title,
        description_header=description,
    )
