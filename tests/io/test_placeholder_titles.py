"""A word that an export puts in place of many titles is no title."""

import contextrec as cr


def titles_read(titles):
    items = list(range(len(titles)))
    data = cr.read({"user": items, "item": items}, items={"item": items, "title": titles})
    return data.catalogue.titles


def test_a_placeholder_that_many_items_share_is_dropped():
    assert titles_read(["Maps", *["unknown"] * 6]) == ["Maps", *[None] * 6]


def test_a_real_title_is_kept_though_it_reads_like_one_or_is_shared():
    titles = ["Unknown", "Unknown", *["Solitaire"] * 6]
    assert titles_read(titles) == titles
